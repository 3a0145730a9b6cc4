import type { DataSource } from 'typeorm';
import type { ClaimRequest } from '../storage/records';
import type { Claim } from './claim';
import { Permits, Reservation } from './permits';
import { ownDefinition, type Route } from './registry';

/** Hosts that share a DataSource share its pool, and so its cap. */
const transactionCaps = new WeakMap<DataSource, Permits>();

/** The caps that all consumers of a host share. */
export class HostCaps {
  /** Below the size of the pool, so that a handler that also uses the pool directly cannot deadlock it. */
  readonly transactions: Permits;
  readonly types = new Map<Route, Permits>();

  constructor(routes: readonly Route[], dataSource: DataSource, poolSize: number) {
    this.transactions = transactionCaps.get(dataSource) ?? new Permits(Math.max(poolSize - 1, 1));
    transactionCaps.set(dataSource, this.transactions);
    for (const route of routes) {
      const cap = ownDefinition(route)?.maxConcurrency;
      if (cap !== undefined) this.types.set(route, new Permits(cap));
    }
  }
}

/** Sizes a consumer's claims to the host's caps, reserving first, so that what cannot run stays New. */
export class Quota {
  private readonly transactions: Reservation | undefined;
  private readonly types = new Map<Route, Reservation>();
  private readonly all: Reservation[];

  constructor(
    private readonly routes: readonly Route[],
    caps: HostCaps,
    private readonly prefetches: boolean,
    onGranted: () => void,
  ) {
    if (routes.some((route) => route.transactional)) this.transactions = new Reservation(caps.transactions, onGranted);
    for (const [route, permits] of caps.types) this.types.set(route, new Reservation(permits, onGranted));
    this.all = [...this.types.values(), ...(this.transactions ? [this.transactions] : [])];
  }

  /** Whether a claim has left something out, and will be repeated when a permit comes. */
  get isWaiting(): boolean {
    return this.all.some((reservation) => reservation.isWaiting);
  }

  reserve(room: number, freeSlots: number): Pick<ClaimRequest, 'types' | 'limit' | 'charged'> {
    const connections = this.transactions?.reserve(freeSlots) ?? freeSlots;
    // A prefetched claim is not charged, so it may wait for its connection. Any other needs one reserved.
    const allowsTransactions = this.prefetches || connections > 0;
    const limit = this.prefetches || connections === 0 ? room : Math.min(room, connections);
    // Even a type that is left out reserves. Else `finish` would queue for a permit that is free, and wake at once.
    const types = this.routes.flatMap((route) => {
      const places = this.types.get(route)?.reserve(limit) ?? limit;
      const canRun = places > 0 && (allowsTransactions || !route.transactional);
      return canRun ? { name: route.definition.name, limit: places } : [];
    });
    return { types, limit, charged: allowsTransactions ? Math.min(connections, freeSlots) : freeSlots };
  }

  /** Only a claim that starts at once gets a connection permit: one that held it in the buffer could block the slots. */
  assign(claim: Claim, startsAtOnce: boolean): void {
    claim.typePermit = this.types.get(claim.route)?.use();
    if (claim.route.transactional && startsAtOnce) claim.transactionPermit = this.transactions?.use();
  }

  /** Ends a claim's reservations. Where one was used up, more may be due, so it queues for the next permit. */
  finish(): void {
    for (const reservation of this.all) {
      const limitsClaims = reservation !== this.transactions || !this.prefetches;
      if (reservation.count === 0 && limitsClaims) reservation.waitForMore();
      else reservation.giveBack();
    }
  }

  giveBack(): void {
    for (const reservation of this.all) reservation.giveBack();
  }
}
