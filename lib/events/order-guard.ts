import type { Attempt, AttemptPlan } from '../handlers/attempt';
import type { Connection } from '../storage/connection';
import { COUNT, countOf, flag } from '../storage/sql';
import type { Claim } from '../worker/claim';
import type { FeatureServices, RouteHooks } from '../worker/extension';
import { findOvertaking, giveWay } from './late-deliveries';
import { isOwed, type Ledger } from './ledger';

/** How long a delivery waits when it cannot be told whether it may start. */
const TRY_AGAIN_MS = 1000;
/** Each look reads all unchecked events, so with this many the ledger is checked ahead of its poll. */
const MANY_UNCHECKED = 500;

interface Backlog {
  /** The events that the ledger has yet to check, and those of them that some subscription has missed. */
  readonly unchecked: number;
  readonly owed: number;
  readonly late: number;
}

/**
 * Keeps an ordered delivery from starting before that of an earlier event, whose publisher could not see the
 * subscription. The earlier event has committed by the time that the later one is claimed, so one look at the ledger
 * after each claim is enough. Deliveries with no ordering key are spared the look.
 */
export class OrderGuard implements RouteHooks {
  private readonly connection: Connection;
  /** The look that serves all the messages of the latest claim. */
  private last: { token: string; mayBeLate: Promise<boolean> } | undefined;

  constructor(
    private readonly services: Pick<FeatureServices, 'connections' | 'reporter' | 'instanceId' | 'announce'>,
    private readonly ledger: Ledger,
    private readonly checkSoon: () => void,
  ) {
    this.connection = services.connections.in('autocommit');
  }

  plan(plan: AttemptPlan, claim: Claim): AttemptPlan {
    // Of a batch, the hook is given only the first claim.
    if (!claim.row.ordered && !plan.route.batch) return plan;
    const trace: AttemptPlan['trace'] = async (attempt, next) => {
      await this.waitForTurn(attempt, claim);
      return plan.trace ? plan.trace(attempt, next) : next();
    };
    return { ...plan, trace };
  }

  /** Snoozes the attempt if it must not start, so that it is not counted and no middleware or handler sees it. */
  private async waitForTurn(attempt: Attempt, claim: Claim): Promise<void> {
    const delay = await this.giveWayIfLate(attempt.plan, claim).catch((error: unknown) => {
      this.services.reporter.problem('look for earlier events of an ordering key', error);
      return TRY_AGAIN_MS;
    });
    if (delay !== undefined) attempt.snooze(delay);
  }

  /** Resolves with how long the run must wait, if it must. */
  private async giveWayIfLate({ input, route }: AttemptPlan, { token, stream }: Claim): Promise<number | undefined> {
    // The messages of a batch may come from several claims.
    if (route.batch || this.last?.token !== token) this.last = { token, mayBeLate: this.deliverOwed() };
    if (!(await this.last.mayBeLate)) return undefined;

    const { connections, instanceId, announce } = this.services;
    const ids = [input].flat().map(({ id }) => id);
    const pairs = await findOvertaking(this.connection, ids);
    if (pairs.length === 0) return undefined;
    let delay = 0;
    for (const pair of pairs) if (!(await giveWay(connections, pair, instanceId))) delay = TRY_AGAIN_MS;
    announce([stream]);
    return delay;
  }

  /** Writes the deliveries that are owed, and resolves with whether any delivery may be late. */
  private async deliverOwed(): Promise<boolean> {
    const [backlog] = await this.connection.select<Backlog>(
      (sql) => `SELECT ${COUNT} AS unchecked, ${countOf('x.owed = 1')} AS owed,
          (SELECT ${COUNT} FROM ${sql.scan('late_delivery', 'l', 'candidates')}) AS late
        FROM (SELECT ${flag(isOwed(sql))} AS owed FROM ${sql.lookup('event', 'e', 'candidates')} WHERE e.checked = '0') x`,
    );
    const { unchecked, owed, late } = backlog!;
    if (owed > 0) await this.ledger.check('wait');
    else if (unchecked >= MANY_UNCHECKED) this.checkSoon();
    return owed + late > 0;
  }
}
