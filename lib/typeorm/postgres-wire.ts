import type { ClientBase, Client } from 'pg';
import { CONFLICT, READ_ONLY, TROUBLE } from '../drivers/postgres-errors';
import type { OwnRole } from './postgres-role';
import type { Witness } from './witness';

const WRITE = /^(INSERT|UPDATE|DELETE|MERGE|COPY)/;
const TO_SAVEPOINT = /\brollback\b[^;]*?\bto\b/gi;

/** The field that holds the running query. pg has renamed it, and warns of the old name. */
type Running = { _activeQuery?: { text?: string } | null; activeQuery?: { text?: string } | null };

const wires = new WeakMap<ClientBase, Wire>();

/** Listens to the client from its first call on. */
export function wireOf(client: ClientBase): Wire {
  let wire = wires.get(client);
  if (!wire) wires.set(client, (wire = new Wire(client as Client)));
  return wire;
}

/** Follows what the server says on one connection, whoever sent the statement and however it was spelt. */
export class Wire {
  /** As of the last answer: idle, in a transaction, or in one that has failed. */
  status: 'I' | 'T' | 'E' | undefined;
  isBroken = false;
  wasReadOnly = false;
  /** Whether an error suggests that the session's defaults are no longer what they were. */
  hasChanged = false;
  transaction: WitnessedTransaction | undefined;
  /** How many ROLLBACKs the running query has completed. */
  private rollbacks = 0;

  constructor(private readonly client: Client) {
    const broke = (): void => void (this.isBroken = true);
    client.prependListener('error', broke).prependListener('end', broke);
    // The native client has no connection to listen to, and is refused where it is first used.
    (client.connection as Client['connection'] | undefined)
      ?.prependListener('commandComplete', ({ text }: { text: string }) => this.onCommand(text))
      .prependListener('errorMessage', (error: { code: string; severity: string }) => this.onError(error))
      .prependListener('readyForQuery', ({ status }: { status: Wire['status'] }) => this.onReady(status));
  }

  private onCommand(tag: string): void {
    const { transaction } = this;
    if (!transaction) return;
    if (transaction.ending) transaction.hasLateWrites ||= WRITE.test(tag);
    else if (tag === 'COMMIT' || tag === 'PREPARE TRANSACTION') transaction.ending = 'committed';
    // A rollback to a savepoint has the same tag and status as ROLLBACK AND CHAIN. Only the text tells them apart.
    else if (tag === 'ROLLBACK' && ++this.rollbacks > this.savepointRollbacks()) transaction.ending = 'rolledBack';
  }

  private savepointRollbacks(): number {
    const client = this.client as Running;
    const query = '_activeQuery' in client ? client._activeQuery : client.activeQuery;
    return query?.text?.match(TO_SAVEPOINT)?.length ?? 0;
  }

  private onError({ code, severity }: { code: string; severity: string }): void {
    this.isBroken ||= severity === 'FATAL';
    this.wasReadOnly ||= code === READ_ONLY;
    this.hasChanged ||= code === READ_ONLY || code === CONFLICT;
    if (!this.transaction) return;
    this.transaction.wasRefused ||= code === READ_ONLY || TROUBLE.test(code);
    this.transaction.hasConflict ||= code === CONFLICT;
  }

  private onReady(status: Wire['status']): void {
    this.status = status;
    this.rollbacks = 0;
    if (status === 'I' && this.transaction) this.transaction.ending ??= 'rolledBack';
  }
}

export class WitnessedTransaction implements Witness {
  ending: Witness['ending'];
  hasLateWrites = false;
  hasConflict = false;
  wasRefused = false;

  constructor(
    private readonly wire: Wire,
    private readonly client: ClientBase,
    private readonly ownRole: OwnRole | undefined,
  ) {
    wire.transaction = this;
  }

  get hasTrouble(): boolean {
    return this.wasRefused || this.wire.isBroken;
  }

  get isReusable(): boolean {
    return this.wire.status === 'I' && !this.wire.isBroken && !this.wire.wasReadOnly;
  }

  /** After a failed statement, COMMIT rolls back in silence. Any other statement gets the server's own error. */
  async assertCommittable(): Promise<void> {
    if (this.wire.status === 'E') await this.client.query('SELECT 1');
  }

  withOwnRole<T>(work: () => Promise<T>): Promise<T> {
    return this.ownRole ? this.ownRole.run(work) : work();
  }

  selectWithOwnRole(select: string): string {
    return this.ownRole?.around(select) ?? select;
  }

  dismiss(): void {
    if (this.wire.transaction === this) this.wire.transaction = undefined;
  }
}
