import type { ThrottleDefinition } from '../contracts/throttles';
import type { ClaimRequest, GroupHeads } from '../storage/records';
import { streamFlags, type StreamFlags } from '../storage/streams';
import { compare } from '../support/text';
import { now } from '../support/timers';
import type { FeatureServices, GatedClaim } from '../worker/extension';
import type { GroupAssigner, UnfiledCheck } from './group-assigner';
import type { Room } from './meters';
import { mostOf, readOverrides, Rules, WHOLE } from './rules';
import { createThrottle, parseState, throttleColumns, type State, type ThrottleRow } from './state';
import { hasPassed } from './turns';
import { WalkSizer } from './walk-sizer';

export const NOTHING: GatedClaim = { messages: [], paused: false, more: false, contended: [] };
const AGAIN: GatedClaim = { ...NOTHING, more: true };

/** How soon a gate with nothing to start looks at what has been filed in the background. */
const WHILE_FILING_MS = 100;
/** For so long after a claim, no turn waits for a search of many rows. Later it joins the walk, which saves a query. */
const BUSY_MS = 1000;

/** What a turn starts from. */
export interface Scan {
  readonly revision: string;
  readonly state: State;
  readonly rules: Rules;
  /** By the database's clock. */
  readonly now: number;
  /** In the order of their turns. */
  readonly groups: readonly GroupHeads[];
  /** Where the walk began, and how many groups it asked for. */
  readonly after: string;
  readonly asked: number;
}

interface Beside extends ThrottleRow, StreamFlags, Partial<UnfiledCheck> {
  readonly now: number;
}

/**
 * Finds the throttle groups that are to be served next, with their first due messages. If nothing is due, that takes
 * one statement.
 */
export class GroupScanner {
  private readonly walkSizer = new WalkSizer();
  private rules: Rules;
  private rulesRevision: string = WHOLE;
  /** The group that any worker served last, as far as is known here. A lap begins after it. */
  private served: string = WHOLE;
  /** How far this lap has come without finding anything to start. */
  private reached: string = WHOLE;
  private heldBack: Room[] = [];
  /** Whether, in this lap, it has looked for messages that are not filed, and whether some were still being filed. */
  private hasSearched = false;
  private wasFiling = false;
  private mustSearch = false;
  /** By `now()`. At first it takes itself to be busy. */
  private claimedAt: number | undefined;
  private hasMoreNudges = false;

  constructor(
    private readonly services: Pick<FeatureServices, 'connections' | 'claims'>,
    private readonly definition: ThrottleDefinition,
    private readonly stream: string,
    private readonly assigner: GroupAssigner,
    private readonly key: string,
  ) {
    this.rules = new Rules(definition);
  }

  /** Resolves with the turn's result instead, if there is nothing to decide. `spare` more rows are read of each group. */
  async scan({ types, limit }: ClaimRequest, spare: number): Promise<Scan | GatedClaim> {
    const { stream, assigner, definition } = this;
    const { connections, claims } = this.services;
    const connection = connections.in('autocommit');
    const { mustSearch } = this;
    if (mustSearch) await assigner.whenDone();
    const maySearch = (): boolean => !assigner.isBusy && (mustSearch || assigner.restLeft === 0);
    const isBrief = !mustSearch && now() - (this.claimedAt ??= now()) < BUSY_MS;
    let searches = maySearch();
    this.mustSearch = this.hasMoreNudges = false;
    for (let tries = 1; ; tries++) {
      const { groups, each } = this.walkSizer.next(Math.min(limit, mostOf(this.rules.whole)), this.rules.mostPerGroup);
      const walk = { stream, types: types.map(({ name }) => name), after: this.reached, groups, each: each + spare };
      const sentAt = now();
      this.wasFiling ||= assigner.isBusy;
      const found = await connections.walkGroups<Beside>(walk, (sql) => ({
        ...throttleColumns(sql, definition.name),
        ...streamFlags(sql, stream),
        ...(searches && assigner.search(sql, isBrief)),
        now: sql.millis(sql.now),
      }));
      const unfiled = found.hasUnfiled && !found.isPaused ? await assigner.find() : [];
      if (isBrief && found.hasManyRows && !found.isPaused) assigner.searchInBackground();
      else if (searches) assigner.onSearched(found.hasManyRows === 1, now() - sentAt);
      this.hasSearched ||= searches;
      searches = false;
      if (found.isPaused) return { ...NOTHING, paused: true };
      const hasFiled = await assigner.file(unfiled);
      if (found.revision === null) return createThrottle(connection, definition.name).then(() => AGAIN);
      if (found.rulesRevision !== this.rulesRevision) {
        this.rules = new Rules(definition, await readOverrides(connection, definition.name));
        this.rulesRevision = found.rulesRevision!;
      }
      const state = parseState(found.state);
      const served = state.lanes[this.key]?.after ?? WHOLE;
      const hasMoved = served !== this.served;
      if (hasMoved) this.served = this.reached = served;
      const isWhole = found.groups.length < groups;
      const makesHeads = found.hasNudges === 1 && tries === 1;
      if (makesHeads) {
        this.hasMoreNudges = (await claims.serveNudges(stream)).more;
        // The new heads may not be filed.
        this.hasSearched = false;
        searches = maySearch();
      }
      if (hasFiled || makesHeads || (hasMoved && !isWhole)) {
        if (tries < 3) continue;
        return AGAIN;
      }
      const inTurn = isWhole ? from(served, found.groups) : found.groups;
      return {
        ...found,
        revision: found.revision,
        state,
        rules: this.rules,
        groups: inTurn,
        after: this.reached,
        asked: groups,
      };
    }
  }

  /** Moves the lap on. Says how many rounds to deal among the `open` groups, and whether the lap has more to see. */
  goOn({ groups, asked }: Scan, open: number): { rounds: number; hasMore: boolean } {
    const rounds = this.walkSizer.learn(asked, groups.length, open) ? Infinity : 1;
    const isFirst = this.reached === this.served;
    if (isFirst) this.heldBack = [];
    const last = groups.at(-1)?.groupId ?? WHOLE;
    const isOver =
      groups.length < asked || (isFirst ? last === this.served : hasPassed(this.reached, last, this.served));
    this.reached = isOver ? this.served : last;
    return { rounds, hasMore: !isOver };
  }

  /** The turn came to nothing, since another came between. */
  goBack({ after }: Scan): void {
    this.reached = after;
  }

  /** A new lap begins, for which the last search no longer vouches. */
  onServed(groupId: string): void {
    this.served = this.reached = groupId;
    this.hasSearched = false;
    this.claimedAt = now();
  }

  noteHeldBack(rooms: readonly Room[]): void {
    for (const room of rooms) this.heldBack.push(room);
  }

  heldBackInLap(): readonly Room[] {
    return this.heldBack;
  }

  /** A turn has found nothing more to start. Messages that are not filed, or not yet the head of their key, may be. */
  beforeResting(result: GatedClaim, isDraining: boolean): GatedClaim {
    const { hasSearched } = this;
    const wasFiling = this.wasFiling || this.assigner.isBusy;
    this.hasSearched = this.wasFiling = false;
    if (result.paused) return result;
    if (this.hasMoreNudges) return { ...result, more: true };
    if (hasSearched && !wasFiling) return result;
    this.mustSearch = isDraining;
    const wait = wasFiling ? WHILE_FILING_MS : this.assigner.restLeft;
    return { ...result, more: isDraining, retryIn: Math.min(result.retryIn ?? Infinity, wait) };
  }
}

/** All groups, in the order of their turns after this one. */
function from(served: string, groups: readonly GroupHeads[]): GroupHeads[] {
  const sorted = [...groups].sort((a, b) => compare(a.groupId, b.groupId));
  return [...sorted.filter(({ groupId }) => groupId > served), ...sorted.filter(({ groupId }) => groupId <= served)];
}
