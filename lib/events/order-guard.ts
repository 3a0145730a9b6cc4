import type { Attempt, AttemptPlan } from '../handlers/attempt';
import type { Connection } from '../storage/connection';
import { COUNT, countOf, flag } from '../storage/sql';
import type { Claim } from '../worker/claim';
import type { FeatureServices, RouteHooks } from '../worker/extension';
import type { CatchUp } from './catch-up';
import { isMissed } from './event-rows';
import { findInversions, swapHead } from './late-deliveries';

/** How long a delivery waits if the guard could not find out whether it may start, or could not swap it. */
const TRY_AGAIN_MS = 1000;
/**
 * The guard reads all unchecked events after each claim. Once there are this many, it asks for a check ahead of the
 * poll.
 */
const MANY_UNCHECKED = 500;

interface CatchUpCounts {
  /** The events that no worker has checked yet. */
  readonly unchecked: number;
  /** The unchecked events that some subscription has missed. */
  readonly missed: number;
  /** The rows of `late_delivery`. */
  readonly late: number;
}

/**
 * Keeps a delivery with an ordering key from starting before the delivery of an earlier event, whose publisher could
 * not see the subscription. The earlier event has committed by the time that the later delivery is claimed, so one
 * query of the table `event` after each claim is enough. A delivery with no ordering key needs no such query.
 */
export class OrderGuard implements RouteHooks {
  private readonly connection: Connection;
  /** The result of the query for the latest claim, which all messages of that claim share. */
  private last: { token: string; mayBeLate: Promise<boolean> } | undefined;

  constructor(
    private readonly services: Pick<FeatureServices, 'connections' | 'reporter' | 'instanceId' | 'announce'>,
    private readonly catchUp: CatchUp,
    private readonly checkSoon: () => void,
  ) {
    this.connection = services.connections.in('autocommit');
  }

  plan(plan: AttemptPlan, claim: Claim): AttemptPlan {
    // For a batch, this hook is given only the first claim, and any of the others may have an ordering key.
    if (!claim.row.ordered && !plan.route.batch) return plan;
    const trace: AttemptPlan['trace'] = async (attempt, next) => {
      await this.waitForTurn(attempt, claim);
      return plan.trace ? plan.trace(attempt, next) : next();
    };
    return { ...plan, trace };
  }

  /**
   * Snoozes the attempt if it must not start. A snoozed attempt is not counted, and no middleware or handler sees it.
   */
  private async waitForTurn(attempt: Attempt, claim: Claim): Promise<void> {
    const delay = await this.swapIfInverted(attempt.plan, claim).catch((error: unknown) => {
      this.services.reporter.problem('look for earlier events of an ordering key', error);
      return TRY_AGAIN_MS;
    });
    if (delay !== undefined) attempt.snooze(delay);
  }

  /** Lets earlier deliveries go first. Resolves with how long this run must wait, or with undefined if it may start. */
  private async swapIfInverted({ input, route }: AttemptPlan, { token, stream }: Claim): Promise<number | undefined> {
    // The messages of a batch may come from several claims, so a batch always gets a new query.
    if (route.batch || this.last?.token !== token) this.last = { token, mayBeLate: this.deliverMissed() };
    if (!(await this.last.mayBeLate)) return undefined;

    const { connections, instanceId, announce } = this.services;
    const ids = [input].flat().map(({ id }) => id);
    const pairs = await findInversions(this.connection, ids);
    if (pairs.length === 0) return undefined;
    let delay = 0;
    for (const pair of pairs) if (!(await swapHead(connections, pair, instanceId))) delay = TRY_AGAIN_MS;
    announce([stream]);
    return delay;
  }

  /** Writes the deliveries that subscriptions have missed, and resolves with whether any delivery may be late. */
  private async deliverMissed(): Promise<boolean> {
    const [counts] = await this.connection.select<CatchUpCounts>(
      (sql) => `SELECT ${COUNT} AS unchecked, ${countOf('x.missed = 1')} AS missed,
          (SELECT ${COUNT} FROM ${sql.scan('late_delivery', 'l', 'candidates')}) AS late
        FROM (SELECT ${flag(isMissed(sql))} AS missed FROM ${sql.lookup('event', 'e', 'candidates')} WHERE e.checked = '0') x`,
    );
    const { unchecked, missed, late } = counts!;
    if (missed > 0) await this.catchUp.check('wait');
    else if (unchecked >= MANY_UNCHECKED) this.checkSoon();
    return missed + late > 0;
  }
}
