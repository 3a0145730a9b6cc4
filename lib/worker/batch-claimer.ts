import type { Batching } from '../handlers/declarations';
import type { Route } from '../handlers/registry';
import type { Connection } from '../storage/connection';
import { COUNT, selectList } from '../storage/sql';
import { isClaimable, streamFlags, type StreamFlags } from '../storage/streams';
import type { Claim } from './claim';
import { BUFFER_LENGTH, type ClaimBatch, type Claimer } from './claimer';
import type { WorkerServices } from './services';

/** The most messages for one claim. */
const MAX_CLAIMED = 10_000;
/**
 * The most calls that one claim may make for each free slot. Tenants do not share a call, so a claim of many tenants makes
 * many small calls, and those would keep the slots from the stream's other work. The rest is given back.
 */
const MAX_RUNS_PER_SLOT = 16;
/**
 * After a claim of which some was given back, the next takes this many times what was kept. If it took only as much as
 * was kept, it would find about one message of each tenant, and each batch would hold just that one.
 */
const MAX_CLAIMED_PER_KEPT = 8;

/** What a claim has brought, divided into runs. A run has one claim, or all those of one call of a batch handler. */
export interface ClaimedRuns extends Omit<ClaimBatch, 'claims'> {
  readonly runs: readonly (readonly Claim[])[];
  /** Those of the runs that are to be given back at once. */
  readonly surplus?: ReadonlySet<readonly Claim[]>;
}

interface BatchBacklog extends StreamFlags {
  readonly due: number;
  /** For how many milliseconds the oldest message has been due. */
  readonly age: number | null;
}

/**
 * Claims the messages of one batch handler, and divides them into calls. Messages wait for their batch to fill in the
 * database and not in a worker, so that any worker can take the whole batch and a crash holds none of them.
 */
export class BatchClaimer {
  private readonly batching: Batching;
  private readonly connection: Connection;
  /** The most messages for the next claim. It falls after a surplus, and doubles otherwise. */
  private maxClaimed = MAX_CLAIMED;

  constructor(
    private readonly services: Pick<WorkerServices, 'workerStore' | 'settings'>,
    private readonly stream: string,
    private readonly route: Route,
    private readonly claimer: Claimer,
  ) {
    this.batching = route.batch!;
    this.connection = services.workerStore.connections.in('autocommit');
  }

  async claim(slots: number, isDraining: boolean): Promise<ClaimedRuns> {
    const { size, wait } = this.batching;
    let limit = Math.min(slots, Math.floor(MAX_CLAIMED / size)) * size;
    let retryIn: number | undefined;
    if (wait > 0 && !isDraining) {
      await this.claimer.abandonUnanswered();
      const { due, age, isPaused, hasMoreNudges } = await this.readBacklog(limit);
      if (age === null || age < wait) {
        // No message has waited long enough yet, so only full batches are taken.
        limit = due - (due % size);
        retryIn = age === null ? undefined : Math.ceil(wait - age) + 1;
      }
      if (limit === 0) return { runs: [], paused: isPaused === 1, more: hasMoreNudges, retryIn };
    }
    limit = Math.min(limit, this.maxClaimed);
    // Nothing is charged, since it is not yet known how many calls the messages will make, and so which start at once.
    // After a crash they are suspects, and each call is charged as it starts.
    const limits = { routes: [{ route: this.route, limit }], limit, charged: 0 };
    const { claims, ...batch } = await this.claimer.claim(limits, isDraining);
    const runs = divide(claims, this.batching, await this.measure(claims));
    return { ...batch, runs, surplus: this.takeSurplus(runs, slots), retryIn: batch.retryIn ?? retryIn };
  }

  /** Picks the runs to give back, and sizes the next claim. Suspects are kept, since they wait for no slot. */
  private takeSurplus(runs: readonly Claim[][], slots: number): ReadonlySet<readonly Claim[]> {
    const maxRuns = slots * MAX_RUNS_PER_SLOT;
    const fresh = runs.filter(([claim]) => !claim!.row.recovered);
    const kept = fresh.length > maxRuns ? fresh.slice(0, maxRuns).flat().length : undefined;
    this.maxClaimed = Math.min(kept === undefined ? 2 * this.maxClaimed : MAX_CLAIMED_PER_KEPT * kept, MAX_CLAIMED);
    // What is given back lies before the cursor.
    if (kept !== undefined) this.claimer.cursor.reset();
    return new Set(fresh.slice(maxRuns));
  }

  /** An ordered message cannot be counted until a claim has made it the head of its key, so nudges are served first. */
  private async readBacklog(limit: number): Promise<BatchBacklog & { hasMoreNudges: boolean }> {
    const first = await this.countDue(limit);
    if (!first.hasNudges || first.due >= limit) return { ...first, hasMoreNudges: false };
    const { more } = await this.services.workerStore.serveNudges(this.stream);
    return { ...(await this.countDue(limit)), hasMoreNudges: more };
  }

  private async countDue(limit: number): Promise<BatchBacklog> {
    const [backlog] = await this.connection.select<BatchBacklog>((sql) => {
      const due = `SELECT t.available_at FROM ${sql.lookup('pending', 't', 'background')}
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

  /**
   * Resolves with a function that gives the length of a claim's payload, also where the claim has left the payload out.
   * The messages are claimed by now, so a failure to read their lengths must not lose them. The longest is then assumed.
   */
  private async measure(claims: readonly Claim[]): Promise<(claim: Claim) => number> {
    const { maxPayloadBytes } = this.services.settings;
    const ids = claims.flatMap(({ id, row }) => (row.deferred ? id : []));
    const read = (): Promise<{ id: string; characters: number }[]> =>
      this.connection.select(
        (sql) => `SELECT b.id, b.content_length AS "characters" FROM ${sql.lookup('body', 'b')}
          WHERE ${sql.among('b.id', 'id', ids)}`,
      );
    const rows = ids.length > 0 ? await read().catch(() => []) : [];
    const lengths = new Map(rows.map(({ id, characters }) => [id, characters]));
    return ({ id, row }) => (row.deferred ? (lengths.get(id) ?? maxPayloadBytes) : (row.payload?.length ?? 0));
  }
}

/**
 * Divides claims into calls. Tenants are kept apart unless the handler says otherwise, and suspects are kept apart from
 * the rest. A message gets a call to itself if it is isolated, or if it has run before and this is its last attempt, so
 * that no other message can be the cause of its final failure.
 */
function divide(claims: readonly Claim[], batching: Batching, lengthOf: (claim: Claim) => number): Claim[][] {
  const runs: Claim[][] = [];
  const filling = new Map<string, { claims: Claim[]; length: number }>();
  for (const claim of claims) {
    const { attempts, recovered, tenantId } = claim.row;
    if (claim.isIsolated || (attempts >= claim.retry.maxAttempts && (attempts > 1 || recovered))) {
      runs.push([claim]);
      continue;
    }
    const key = `${Number(recovered)}${batching.acrossTenants ? '' : (tenantId ?? '')}`;
    const length = lengthOf(claim);
    let call = filling.get(key);
    if (!call || call.claims.length >= batching.size || call.length + length > BUFFER_LENGTH) {
      call = { claims: [], length: 0 };
      filling.set(key, call);
      runs.push(call.claims);
    }
    call.claims.push(claim);
    call.length += length;
  }
  return runs;
}
