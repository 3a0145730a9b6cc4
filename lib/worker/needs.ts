import { ownDefinition, type Route } from '../handlers/registry';
import { isExhausted, suspicionOf, type Claim } from './claim';
import type { Quarantine, Suspicion } from './quarantine';

/** So many of something, of which some are taken. */
export class Limit {
  taken = 0;

  constructor(public size: number) {}

  get free(): number {
    return this.size - this.taken;
  }
}

/** What a run needs beside a slot. Runs that need the same share one of these. */
export interface Needs {
  /** A place under its type's `maxConcurrency`. */
  readonly place: Limit | undefined;
  readonly connection: boolean;
  /** What the quarantine must admit it as. */
  readonly suspicion: Suspicion;
  /** Whether it is claimed only for a free slot, and so need not wait behind the buffer. */
  readonly isDirect: boolean;
}

/** The limits that the consumers of one host share, and what a claim needs of them. */
export class HostLimits {
  readonly hasTransactions: boolean;
  private readonly usual = new Map<Route, Needs>();
  private readonly all: Needs[] = [];

  constructor(
    readonly routes: readonly Route[],
    readonly quarantine: Quarantine,
    isDirect: (route: Route) => boolean = () => false,
  ) {
    this.hasTransactions = routes.some(({ transactional }) => transactional);
    for (const route of routes) {
      const cap = ownDefinition(route)?.maxConcurrency;
      const place = cap === undefined ? undefined : new Limit(cap);
      this.usual.set(
        route,
        this.shared({ place, connection: route.transactional, suspicion: 'none', isDirect: isDirect(route) }),
      );
    }
  }

  /** What a message of the route needs unless it is a suspect. */
  ofRoute(route: Route): Needs {
    return this.usual.get(route)!;
  }

  ofClaim(claim: Claim): Needs {
    const usual = this.ofRoute(claim.route);
    if (!claim.row.recovered) return usual;
    if (isExhausted(claim)) return this.shared({ ...usual, place: undefined, connection: false });
    return this.shared({ ...usual, suspicion: suspicionOf(claim) });
  }

  private shared(needs: Needs): Needs {
    const fields = Object.keys(needs) as (keyof Needs)[];
    const known = this.all.find((other) => fields.every((field) => other[field] === needs[field]));
    return known ?? this.all[this.all.push(needs) - 1]!;
  }
}
