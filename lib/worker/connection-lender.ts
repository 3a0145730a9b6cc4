import type { Capacity, CapacityUser } from './capacity';

/**
 * Lends connections of the application's pool to runs that need one for only a part of their time, as a workflow does for
 * a transactional step. It takes turns with the consumers, so the two cannot exhaust the pool between them.
 */
export class ConnectionLender implements CapacityUser {
  connections = 0;
  private readonly waiting: (() => void)[] = [];

  constructor(private readonly capacity: Capacity) {}

  /** Runs `work` once a connection has been set aside for it. */
  async withConnection<T>(work: () => Promise<T>): Promise<T> {
    const { capacity, waiting } = this;
    if (this.isIdle()) capacity.join(this);
    await new Promise<void>((resolve) => capacity.together(() => waiting.push(resolve)));
    try {
      return await work();
    } finally {
      this.take(-1);
      if (this.isIdle()) capacity.leave(this);
      capacity.dispatch();
    }
  }

  takeTurn(spareConnections: number): boolean {
    if (spareConnections <= 0 || this.waiting.length === 0) return false;
    this.take(1);
    this.waiting.shift()!();
    return true;
  }

  connectionsWanted(): number {
    return 0;
  }

  private isIdle(): boolean {
    return this.connections === 0 && this.waiting.length === 0;
  }

  private take(count: number): void {
    this.connections += count;
    this.capacity.connections.taken += count;
  }
}
