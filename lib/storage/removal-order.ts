import { sources } from './admin-selection';
import type { Selection } from './admin-store';
import { slices } from './batches';
import type { Connection } from './dialect';
import { allOf } from './sql';

// The messages of an ordering key stand in a line, and ending or deleting one lets those behind it move up. So whatever
// removes many messages in several transactions must take each line from its back: first the parked messages, by
// falling position, and only then the heads and the Failed messages that block a key. Wherever it stops, what is left of
// a line still waits for what it waited for before. Ids cannot give that order, since a retried message goes to the back
// of its line, and since ids come from the clocks of the hosts.

const IDS_IN_A_READ = 1000;
/** No index orders all lines together, so each read sorts every match. Large pages keep the reads few. */
const PAGE = 20_000;

/** A message that waits for its turn. Positions rise towards the back of a line. */
export interface Parked {
  readonly id: string;
  readonly position: number;
}

/** Gives messages in the order in which they can be removed without letting any of the others run. */
export class RemovalOrder {
  constructor(private readonly connection: Connection) {}

  /** The messages that are not parked come last, in the order in which they were given. */
  async sort(ids: readonly string[]): Promise<string[]> {
    const positions = new Map<string, number>();
    for (const some of slices(ids, IDS_IN_A_READ)) {
      const parked = await this.connection.select<Parked>(
        (sql) => `SELECT m.id, CAST(m.position AS float) AS position FROM ${sql.lookup('pending', 'm', 'dirty')}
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
      const none = `FROM ${sql.scan('pending', 'm', 'unlocked')} WHERE 1 = 0`;
      const [source = none] = sources(sql, { ...selection, parked: true });
      // A position has 64 bits, which no kind of parameter holds.
      const follows =
        last &&
        `(m.position < ${last.position} OR (m.position = ${last.position} AND m.id < ${sql.value('id', last.id)}))`;
      return `SELECT m.id, CAST(m.position AS float) AS position ${source} AND ${allOf([follows])}
        ORDER BY m.position DESC, m.id DESC ${sql.first(limit)}`;
    });
  }
}
