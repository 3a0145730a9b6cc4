import { ownDefinition, type Route } from '../handlers/registry';
import { isExhausted, suspicionOf, type Claim } from './claim';
import { Limit } from './limit';
import type { Quarantine, Suspicion } from './quarantine';

/** What a run needs in order to start, beside a slot. Runs that need the same share one object, so `===` compares them. */
export interface Requirements {
  /** The `maxConcurrency` of its type, if the type has one. */
  readonly typeLimit: Limit | undefined;
  /** Whether it needs a connection of the application's pool, for its transaction. */
  readonly connection: boolean;
  /** What the quarantine must admit it as. */
  readonly suspicion: Suspicion;
  /** Whether it was claimed for a slot that was free, and so need not wait behind prefetched runs. */
  readonly isOnDemand: boolean;
}

/** The limits that the consumers of one host share, and what each claim requires of them. */
export class HostLimits {
  readonly hasTransactions: boolean;
  private readonly byRoute = new Map<Route, Requirements>();
  private readonly distinct: Requirements[] = [];

  constructor(
    readonly routes: readonly Route[],
    readonly quarantine: Quarantine,
    isOnDemand: (route: Route) => boolean = () => false,
  ) {
    this.hasTransactions = routes.some(({ transactional }) => transactional);
    for (const route of routes) {
      const maxConcurrency = ownDefinition(route)?.maxConcurrency;
      const requirements = this.intern({
        typeLimit: maxConcurrency === undefined ? undefined : new Limit(maxConcurrency),
        connection: route.transactional,
        suspicion: 'none',
        isOnDemand: isOnDemand(route),
      });
      this.byRoute.set(route, requirements);
    }
  }

  /** What a message of the route requires, unless it is a suspect. */
  ofRoute(route: Route): Requirements {
    return this.byRoute.get(route)!;
  }

  ofClaim(claim: Claim): Requirements {
    const usual = this.ofRoute(claim.route);
    if (!claim.row.recovered) return usual;
    // No handler will run for an exhausted message.
    if (isExhausted(claim)) return this.intern({ ...usual, typeLimit: undefined, connection: false });
    return this.intern({ ...usual, suspicion: suspicionOf(claim) });
  }

  /** The one object that stands for all requirements equal to these. */
  private intern(requirements: Requirements): Requirements {
    const fields = Object.keys(requirements) as (keyof Requirements)[];
    const known = this.distinct.find((other) => fields.every((field) => other[field] === requirements[field]));
    if (!known) this.distinct.push(requirements);
    return known ?? requirements;
  }
}
