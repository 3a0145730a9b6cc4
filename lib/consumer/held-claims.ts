import type { Claim } from './claim';

/**
 * The claims whose result is not yet written, in no order. It is an array because a Set that turns over this fast
 * keeps its past members alive until a full garbage collection, which then costs more than the handlers do.
 */
export class HeldClaims implements Iterable<Claim> {
  private readonly claims: Claim[] = [];

  get size(): number {
    return this.claims.length;
  }

  add(claim: Claim): void {
    claim.heldAt = this.claims.push(claim) - 1;
  }

  delete(claim: Claim): void {
    if (claim.heldAt < 0) return;
    const last = this.claims.pop()!;
    if (last !== claim) this.claims[(last.heldAt = claim.heldAt)] = last;
    claim.heldAt = -1;
  }

  [Symbol.iterator](): Iterator<Claim> {
    return this.claims.values();
  }
}
