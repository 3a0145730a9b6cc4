import { slices } from '../support/batch-queue';
import type { Connection } from './connection';
import { sources } from './selection';
import type { Selection } from './selection-fields';
import { allOf } from './sql';

// Ending or deleting a message lets the next message of its ordering key run. So an action that removes many messages in
// several transactions must take each key from its back: first the parked messages, by falling position, and only then the
// heads and the Failed messages that block a key. Wherever the action stops, what is left of a key still waits for what it
// waited for before. Ids cannot give that order, since a retried message goes to the back of its key, and since ids come
// from the clocks of the hosts.

const IDS_IN_A_READ = 1000;
/** No index orders the messages of all keys together, so each read sorts every match. Large pages keep the reads few. */
const PAGE = 20_000;

/** A message that waits for its turn. Positions rise towards the back of an ordering key. */
export interface Parked {
  readonly id: string;
  readonly position: number;
}

/** Gives messages in the order in which they can be removed without letting any of the others run. */
export class RemovalOrder {
  constructor(private readonly connection: Connection) {}

  /** Sorts given ids. The messages that are not parked come last, in the order in which they were given. */
  async sort(ids: readonly string[]): Promise<string[]> {
    const positions = new Map<string, number>();
    for (const some of slices(ids, IDS_IN_A_READ)) {
      const parked = await this.connection.select<Parked>(
        (sql) => `SELECT m.id, CAST(m.position AS float) AS position FROM ${sql.lookup('pending', 'm', 'candidates')}
          WHERE ${sql.among('m.id', 'id', some)} AND m.parked = '1'`,
      );
      for (const { id, position } of parked) positions.set(id, position);
    }
    return ids.toSorted((a, b) => (positions.get(b) ?? -1) - (positions.get(a) ?? -1));
  }

  /** Batches of the parked messages of a selection: those that follow `after`, and no more than `maxBatches`. */
  async *parked(selection: Selection, size: number, after?: Parked, maxBatches = Infinity): AsyncGenerator<Parked[]> {
    if (selection.parked === false || selection.blocking || !selection.states.includes('New')) return;
    const limit = size * Math.min(Math.ceil(PAGE / size), maxBatches);
    for (let last = after; ;) {
      const page = await this.readPage(selection, last, limit);
      yield* slices(page, size);
      if (page.length < limit) return;
      last = page.at(-1);
    }
  }

  private readPage(selection: Selection, last: Parked | undefined, limit: number): Promise<Parked[]> {
    return this.connection.select((sql) => {
      const none = `FROM ${sql.scan('pending', 'm', 'background')} WHERE 1 = 0`;
      const [source = none] = sources(sql, { ...selection, parked: true });
      // The position is written as a literal. It has 64 bits, which no kind of parameter holds.
      const follows =
        last &&
        `(m.position < ${last.position} OR (m.position = ${last.position} AND m.id < ${sql.value('id', last.id)}))`;
      return `SELECT m.id, CAST(m.position AS float) AS position ${source} AND ${allOf([follows])}
        ORDER BY m.position DESC, m.id DESC ${sql.first(limit)}`;
    });
  }
}
