import type { Batching } from '../handlers/declarations';
import type { Route } from '../handlers/registry';
import { COUNT, selectList } from '../storage/sql';
import { isClaimable, streamFlags, type StreamFlags } from '../storage/stream-flags';
import type { Claim } from './claim';
import { BUFFER_LENGTH, type Claimer } from './claimer';
import type { Runs } from './feed';
import type { Runtime } from './runtime';

/** The most messages for one claim. */
const MAX_CLAIMED = 10_000;
/** Many tenants make many small calls of one claim, and those would keep the slots from the stream's other work. */
const MAX_RUNS_PER_SLOT = 16;
/** A claim that is cut down to what can be kept would give each tenant a batch of one. */
const MAX_CLAIMED_PER_KEPT = 8;

interface Backlog extends StreamFlags {
  readonly due: number;
  /** How long the oldest has been due. */
  readonly age: number | null;
}

/** Claims the messages of a batch handler, and divides them into calls. */
export class Batcher {
  private readonly batching: Batching;
  /** The most for the next claim, which is less after a surplus. */
  private usable = MAX_CLAIMED;

  constructor(
    private readonly runtime: Runtime,
    private readonly stream: string,
    private readonly route: Route,
    private readonly claimer: Claimer,
  ) {
    this.batching = route.batch!;
  }

  async claim(slots: number, isDraining: boolean): Promise<Runs> {
    const { size, wait } = this.batching;
    let limit = Math.min(slots, Math.floor(MAX_CLAIMED / size)) * size;
    let retryIn: number | undefined;
    if (wait > 0 && !isDraining) {
      await this.claimer.abandonUnanswered();
      const { due, age, isPaused, hasMoreNudges } = await this.lookAtHeads(limit);
      if (age === null || age < wait) {
        // Messages wait for their batch in the database, where other workers can add them to one of their own.
        limit = due - (due % size);
        retryIn = age === null ? undefined : Math.ceil(wait - age) + 1;
      }
      if (limit === 0) return { runs: [], paused: isPaused === 1, more: hasMoreNudges, retryIn };
    }
    limit = Math.min(limit, this.usable);
    // None is charged, since how many calls they make is not yet known. After a crash they are suspects, and are.
    const request = { routes: [{ route: this.route, limit }], limit, charged: 0 };
    const { claims, ...haul } = await this.claimer.claim(request, isDraining);
    const runs = divide(claims, this.batching, await this.lengthsOf(claims));
    return { ...haul, runs, surplus: this.surplusOf(runs, slots), retryIn: haul.retryIn ?? retryIn };
  }

  /** Also sizes the next claim. Suspects are kept, since they wait for the quarantine and not for a slot. */
  private surplusOf(runs: readonly Claim[][], slots: number): ReadonlySet<readonly Claim[]> {
    const most = slots * MAX_RUNS_PER_SLOT;
    const fresh = runs.filter(([claim]) => !claim!.row.recovered);
    const kept = fresh.length > most ? fresh.slice(0, most).flat().length : undefined;
    this.usable = Math.min(kept === undefined ? 2 * this.usable : MAX_CLAIMED_PER_KEPT * kept, MAX_CLAIMED);
    if (kept !== undefined) this.claimer.cursor.reset();
    return new Set(fresh.slice(most));
  }

  private async lookAtHeads(limit: number): Promise<Backlog & { hasMoreNudges: boolean }> {
    const first = await this.look(limit);
    if (!first.hasNudges || first.due >= limit) return { ...first, hasMoreNudges: false };
    const { more } = await this.runtime.workerStore.serveNudges(this.stream);
    return { ...(await this.look(limit)), hasMoreNudges: more };
  }

  private async look(limit: number): Promise<Backlog> {
    const [backlog] = await this.runtime.workerStore.connections.in('autocommit').select<Backlog>((sql) => {
      const due = `SELECT t.available_at FROM ${sql.lookup('pending', 't', 'unlocked')}
        WHERE t.stream = ${sql.value('name', this.stream)} AND t.type = ${sql.value('name', this.route.definition.name)}
          AND ${isClaimable(sql)}
        ORDER BY ${sql.rank('t')}, t.available_at ${sql.first(limit)}`;
      const columns = {
        ...streamFlags(sql, this.stream),
        due: 'c.due',
        age: `${sql.millis(sql.now)} - ${sql.millis('c.oldest')}`,
      };
      return `SELECT ${selectList(columns)} FROM (SELECT ${COUNT} AS due, min(d.available_at) AS oldest FROM (${due}) d) c`;
    });
    return backlog!;
  }

  /** Of the content that is yet to be read. The claims are ours by now, so a failure here must not lose them. */
  private async lengthsOf(claims: readonly Claim[]): Promise<(claim: Claim) => number> {
    const { workerStore, settings } = this.runtime;
    const ids = claims.flatMap(({ id, row }) => (row.deferred ? id : []));
    const read = (): Promise<{ id: string; characters: number }[]> =>
      workerStore.connections.in('autocommit').select(
        (sql) => `SELECT b.id, b.content_length AS "characters" FROM ${sql.lookup('body', 'b', 'committed')}
          WHERE ${sql.among('b.id', 'id', ids)}`,
      );
    const rows = ids.length > 0 ? await read().catch(() => []) : [];
    const lengths = new Map(rows.map(({ id, characters }) => [id, characters]));
    return ({ id, row }) => (row.deferred ? (lengths.get(id) ?? settings.maxPayloadBytes) : (row.payload?.length ?? 0));
  }
}

/**
 * Keeps apart tenants, and suspects from the rest. A message has a call to itself if it is isolated, or if it has been
 * here before and this is its last attempt.
 */
function divide(claims: readonly Claim[], batching: Batching, lengthOf: (claim: Claim) => number): Claim[][] {
  const runs: Claim[][] = [];
  const open = new Map<string, { claims: Claim[]; length: number }>();
  for (const claim of claims) {
    const { attempts, recovered, tenantId } = claim.row;
    if (claim.isIsolated || (attempts >= claim.retry.maxAttempts && (attempts > 1 || recovered))) {
      runs.push([claim]);
      continue;
    }
    const key = `${Number(recovered)}${batching.acrossTenants ? '' : (tenantId ?? '')}`;
    const length = lengthOf(claim);
    let batch = open.get(key);
    if (!batch || batch.claims.length >= batching.size || batch.length + length > BUFFER_LENGTH) {
      open.set(key, (batch = { claims: [], length: 0 }));
      runs.push(batch.claims);
    }
    batch.claims.push(claim);
    batch.length += length;
  }
  return runs;
}
