import { randomUUID } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { ThrottleDefinition } from '../contracts/throttles';
import { digestOf } from '../enqueue/groups';
import { applyChanges } from '../storage/apply-changes';
import type { Connection } from '../storage/connection';
import { isWaiting, lockUnfinished } from '../storage/locks';
import type { ClaimRequest, GroupHeads } from '../storage/records';
import { writeRows } from '../storage/write-rows';
import { update, type Write } from '../storage/writes';
import { now } from '../support/timers';
import type { FeatureServices, Gate, GatedClaim } from '../worker/extension';
import { Grant } from './grant';
import { GroupAssigner } from './group-assigner';
import { NOTHING, GroupScanner, type Scan } from './group-scanner';
import { readMeters, roomOf, type Room } from './meters';
import { WHOLE } from './rules';
import { stateText, type Lane, type Place } from './state';
import { creditorsOf, deal, type Chosen } from './turns';

/** The first wait before another look at places that other workers hold. It doubles up to the poll's interval. */
const FIRST_LOOK_MS = 25;
/** How long a busy gate leaves out a row that it has found locked. */
const PASS_OVER_MS = 1000;
const MAX_PASSED_OVER = 100;
const FORGET_LANE_MS = 86_400_000;

/** What the gates of one throttle share in a worker. */
export interface Throttle {
  readonly definition: ThrottleDefinition;
  /** Holds that handlers here have asked for, and that are yet to be written. */
  unwrittenHolds: number;
}

/**
 * Claims the messages of one throttle, within its limits. Each claim, called a turn, reads the next groups and their
 * usage, chooses messages in this process, and claims them in one statement. That statement claims nothing if another
 * worker's turn has come in between, so no lock is held from one round trip to the next.
 */
export class ThrottleGate implements Gate {
  private readonly connection: Connection;
  private readonly assigner: GroupAssigner;
  private readonly scanner: GroupScanner;
  private readonly key: string;
  private readonly passedOver = new Map<string, number>();
  private corrections: Promise<unknown> = Promise.resolve();
  private lookAgainIn = FIRST_LOOK_MS;
  /** The revision at which it last woke the lanes that it leaves a share to. */
  private yieldedAt: string | undefined;

  constructor(
    private readonly services: Pick<FeatureServices, 'connections' | 'claims' | 'settings' | 'announce'>,
    private readonly throttle: Throttle,
    private readonly stream: string,
    types: readonly string[],
  ) {
    this.connection = services.connections.in('autocommit');
    this.key = digestOf([stream, ...[...types].sort()].join('\n')).slice(0, 13);
    this.assigner = new GroupAssigner(services.connections, stream, types);
    this.scanner = new GroupScanner(services, throttle.definition, stream, this.assigner, this.key);
  }

  async claim(request: ClaimRequest, isDraining: boolean): Promise<GatedClaim> {
    const result = await this.look(request, isDraining);
    return { ...result, contended: [...result.contended, ...this.assigner.takeContended()] };
  }

  async close(): Promise<void> {
    await Promise.all([this.corrections, this.assigner.close()]);
  }

  private async look(request: ClaimRequest, isDraining: boolean): Promise<GatedClaim> {
    await this.corrections;
    if (this.throttle.unwrittenHolds > 0) return { ...NOTHING, retryIn: FIRST_LOOK_MS };
    for (const [id, until] of this.passedOver) if (now() > until) this.passedOver.delete(id);
    const scan = await this.scanner.scan(request, Math.min(this.passedOver.size, MAX_PASSED_OVER));
    if ('messages' in scan) return scan;
    const result = await this.takeTurn(request, scan);
    if (result.more) return result;
    this.passedOver.clear();
    return this.scanner.beforeResting(result, isDraining);
  }

  private async takeTurn(request: ClaimRequest, scan: Scan): Promise<GatedClaim> {
    const { rules, state } = scan;
    const due = scan.groups.filter(({ heads }) => heads.length > 0);
    if (due.length === 0) return this.afterNone(scan, this.scanner.goOn(scan, 0).hasMore);
    const groupIds = due.map(({ groupId }) => groupId);
    const { meters, places, expired } = await readMeters(this.connection, this.name, rules, state.places, groupIds);
    if (expired.length > 0 && (await this.fence(expired))) return { ...NOTHING, more: true };

    const roomIn = (groupId: string): Room => roomOf(rules.of(groupId), meters.get(groupId), scan.now);
    const open = this.withoutTaken(due, places).flatMap((group) => {
      const room = roomIn(group.groupId).count;
      return room > 0 && group.heads.length > 0 ? { ...group, room } : [];
    });
    const whole = roomIn(WHOLE);
    const creditors = creditorsOf(state, this.key, scan.now);
    const share = Math.floor(whole.count / (creditors.length + 1));
    if (share === 0) {
      if (whole.count > 0) this.yieldTo(creditors, scan);
      if (open.length > 0) await this.askForShare(request, scan, places, whole.until ?? scan.now);
      return this.heldBack([whole], scan.now);
    }

    const { rounds, hasMore } = this.scanner.goOn(scan, open.length);
    const ofType = new Map(request.types.map(({ name, limit }) => [name, limit]));
    const chosen = deal(open, Math.min(request.limit, share), rounds, ofType);
    if (chosen.length > 0) return this.claimChosen(request, scan, places, chosen);
    this.scanner.noteHeldBack(groupIds.map(roomIn));
    return this.afterNone(scan, hasMore);
  }

  private afterNone(scan: Scan, hasMore: boolean): GatedClaim {
    return hasMore ? { ...NOTHING, more: true } : this.heldBack(this.scanner.heldBackInLap(), scan.now);
  }

  private async claimChosen(
    request: ClaimRequest,
    scan: Scan,
    places: readonly Place[],
    chosen: Chosen[],
  ): Promise<GatedClaim> {
    const { token } = request;
    const grant = new Grant(this.name, scan.rules, chosen, (writes) => this.correct(writes));
    const lane = { stream: this.stream, after: chosen.at(-1)!.groupId, servedAt: scan.now };
    const guard = this.guardOf(scan, [...places, ...chosen.map((one) => ({ ...one, token }))], lane);
    const ids = chosen.map(({ id }) => id);
    const result = await this.services.claims.claim({
      ...request,
      choice: { ids, guard, inserts: grant.inserts() },
    });
    if (result.wasOutrun) {
      this.scanner.goBack(scan);
      return result;
    }

    this.lookAgainIn = FIRST_LOOK_MS;
    this.scanner.onServed(lane.after);
    const claimed = new Set(result.messages.map(({ id }) => id));
    const locked = result.paused ? [] : ids.filter((id) => !claimed.has(id));
    for (const id of locked) this.passedOver.set(id, now() + PASS_OVER_MS);
    const contended = locked.slice(0, 20);
    return { ...result, more: !result.paused, contended, permits: grant.passesOf(claimed) };
  }

  /** Only once for a revision, since a lane of the same stream cannot be woken without waking this one. */
  private yieldTo(creditors: readonly Lane[], { revision }: Scan): void {
    if (revision !== this.yieldedAt) this.services.announce(creditors.map(({ stream }) => stream));
    this.yieldedAt = revision;
  }

  /** Where another lane uses the throttle too, this says that it waits. Otherwise whoever frees a place would keep it. */
  private async askForShare(request: ClaimRequest, scan: Scan, places: readonly Place[], from: number): Promise<void> {
    const { pollInterval } = this.services.settings;
    const { [this.key]: own = { stream: this.stream, after: WHOLE, servedAt: 0 }, ...others } = scan.state.lanes;
    const hasRival = Object.values(others).some(({ servedAt }) => servedAt > own.servedAt);
    if (!hasRival || (own.wantsUntil ?? 0) > from + pollInterval) return;
    const guard = this.guardOf(scan, places, { ...own, wantsUntil: from + 3 * pollInterval + 1000 });
    await this.services.claims.claim({ ...request, onDoubt: undefined, choice: { ids: [], guard, inserts: [] } });
  }

  private guardOf({ revision, state, now }: Scan, places: readonly Place[], lane: Lane): Write {
    const recent = Object.entries(state.lanes).filter(
      ([, { servedAt, wantsUntil = 0 }]) => Math.max(servedAt, wantsUntil) > now - FORGET_LANE_MS,
    );
    const text = stateText({ places, lanes: { ...Object.fromEntries(recent), [this.key]: lane } });
    return {
      ...update('throttle', { name: this.name, revision: randomUUID(), state: text }),
      where: (sql) => `t.revision = ${sql.value('id', revision)}`,
    };
  }

  private heldBack(rooms: readonly Room[], at: number): GatedClaim {
    const resumesAt = rooms.reduce((first, { until = Infinity }) => Math.min(first, until), Infinity);
    let retryIn = Math.ceil(resumesAt - at) + 1;
    if (rooms.some(({ until }) => until === undefined) && this.lookAgainIn < this.services.settings.pollInterval) {
      retryIn = Math.min(retryIn, this.lookAgainIn);
      this.lookAgainIn *= 2;
    }
    return { ...NOTHING, retryIn, resumesAt: resumesAt < Infinity ? resumesAt : undefined };
  }

  private withoutTaken(groups: readonly GroupHeads[], places: readonly Place[]): GroupHeads[] {
    const taken = new Set(places.map(({ id }) => id));
    return groups.map(({ groupId, heads }) => ({
      groupId,
      heads: heads.filter(({ id }) => !taken.has(id) && !this.passedOver.has(id)),
    }));
  }

  /** Frees the places of claims whose lease has run out. Their worker may only be frozen, so it must lose them first. */
  private fence(expired: readonly Place[]): Promise<boolean> {
    return this.services.connections.transaction(async (connection) => {
      const locked = await lockUnfinished(connection, (sql) => ({
        rows: expired.map(({ id }) => id),
        where: `t.token IS NOT NULL AND ${isWaiting(sql)}`,
        ifLocked: 'skip',
      }));
      await applyChanges(
        connection,
        locked.map(({ id }) => ({ kind: 'fence', id })),
      );
      return locked.length > 0;
    });
  }

  /** If it fails, the starts stay marked later than they were, which only costs some of the rate. */
  private correct(writes: Write[]): Promise<boolean> {
    // The last handler of the grant has yet to be called.
    const written = nextTurn()
      .then(() => writeRows(this.connection, writes))
      .then(
        () => true,
        () => false,
      );
    this.corrections = Promise.all([this.corrections, written]).then(() => undefined);
    return written;
  }

  private get name(): string {
    return this.throttle.definition.name;
  }
}
