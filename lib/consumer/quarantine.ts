/**
 * Keeps a message that kills its process from using up its neighbours' attempts. All that a crash leaves behind are
 * suspects. They may run together, but one on its last attempt runs beside no other suspect.
 */
export class Quarantine {
  private inside = 0;
  private isExclusive = false;
  private readonly queue: { readonly exclusive: boolean; readonly admit: () => void }[] = [];

  /** Resolves with the function that leaves. */
  enter(exclusive: boolean): Promise<() => void> {
    return new Promise((resolve) => {
      this.queue.push({ exclusive, admit: () => resolve(() => this.leave()) });
      this.admitWaiting();
    });
  }

  private leave(): void {
    this.inside--;
    this.admitWaiting();
  }

  private admitWaiting(): void {
    for (let next = this.queue[0]; next; next = this.queue[0]) {
      if (this.inside > 0 && (this.isExclusive || next.exclusive)) return;
      this.queue.shift();
      this.inside++;
      this.isExclusive = next.exclusive;
      next.admit();
    }
  }
}
