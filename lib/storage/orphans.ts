import { NIL } from 'uuid';
import { allAttachments, eraseIfGone, seemsGone } from './attachments';
import type { Connection } from './connection';
import type { Attachment } from './extensions';
import { flag } from './sql';

const PAGE = 1000;
/** How many pages without an orphan one sweep reads of each table. The next sweep goes on from there. */
const CLEAN_PAGES_PER_SWEEP = 50;

/** Deletes the attachments of messages that someone has deleted by hand. */
export class OrphanPurge {
  /** For each table, the id after which the next page begins. */
  private readonly cursors = new Map<Attachment, string>();
  /** The tables that the sweep under way has yet to finish. */
  private remaining: Attachment[] = [];
  private cleanPages = 0;

  constructor(private readonly connection: Connection) {}

  /** Purges one page of one table, and resolves with whether the sweep has more to do. */
  async nextPage(): Promise<boolean> {
    if (this.remaining.length === 0) this.remaining = allAttachments();
    const [attachment] = this.remaining;
    if (!attachment) return false;

    const page = await this.readPage(attachment, this.cursors.get(attachment) ?? NIL);
    const gone = page.flatMap(({ id, isGone }) => (isGone ? id : []));
    if (gone.length > 0) await eraseIfGone(this.connection, gone, [attachment]);
    else this.cleanPages++;
    this.cursors.set(attachment, page[PAGE - 1]?.id ?? NIL);

    if (page.length < PAGE || this.cleanPages >= CLEAN_PAGES_PER_SWEEP) {
      this.remaining.shift();
      this.cleanPages = 0;
    }
    return this.remaining.length > 0;
  }

  private readPage({ table, by }: Attachment, after: string): Promise<{ id: string; isGone: 0 | 1 }[]> {
    return this.connection.select(
      (sql) => `SELECT t.${by} AS id, ${flag(seemsGone(sql, `t.${by}`))} AS "isGone"
        FROM ${sql.lookup(table, 't', 'background')}
        WHERE t.${by} > ${sql.value('id', after)} ORDER BY t.${by} ${sql.first(PAGE)}`,
    );
  }
}
