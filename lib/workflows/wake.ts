import type { Change } from '../lifecycle/change';
import type { Connection } from '../storage/connection';
import { flag } from '../storage/sql';

/** A workflow that no worker holds, locked so that none can claim it. */
export interface Resting {
  readonly id: string;
  readonly stream: string;
  readonly isDue: 0 | 1;
}

/** One that is running is left out. It may be about to wait, so what it would be woken for has to stay for later. */
export function lockResting(connection: Connection, ids: readonly string[]): Promise<Resting[]> {
  return connection.lock((sql) => ({
    table: 'pending',
    rows: [...new Set(ids)],
    where: 't.token IS NULL',
    columns: { id: 't.id', stream: 't.stream', isDue: flag(`t.available_at <= ${sql.now}`) },
    ifLocked: 'skip',
  }));
}

/** One that is due already keeps its place in line. */
export function wake({ id, isDue }: Resting): Change[] {
  return isDue ? [] : [{ kind: 'makeDue', id }];
}
