import { NIL } from 'uuid';
import { ATTACHMENTS, eraseIfGone, seemsGone, type Attachment } from '../storage/attachments';
import type { Connection } from '../storage/dialect';
import { flag } from '../storage/sql';
import type { Purges } from '../worker/retention';
import { ChildWatch } from './child-watch';
import { sweepAll } from './waker';

const PAGE = 1000;
/** How many pages of a table that have nothing to purge one sweep reads. The next goes on from there. */
const CLEAN_PAGES = 50;

/** Finds the results and steps of messages that were deleted by hand, or whose children had yet to end. */
export function orphanPurge(): Purges[string] {
  const cursors = new Map<Attachment, string>();
  return async ({ workerStore: { connections }, announcer, registry }, signal) => {
    // A worker that runs workflows does this all the time, but none may be up.
    const runsWorkflows = [...registry.definitions.values()].some((definition) => 'isWorkflow' in definition);
    if (!runsWorkflows)
      await sweepAll(new ChildWatch(connections, (notifications) => announcer.announce(notifications)), signal);
    const connection = connections.in('autocommit');
    for (const attachment of ATTACHMENTS) {
      for (let clean = 0; clean < CLEAN_PAGES && !signal.aborted;) {
        const page = await readPage(connection, attachment, cursors.get(attachment) ?? NIL);
        const gone = page.flatMap(({ id, isGone }) => (isGone ? id : []));
        if (gone.length > 0) await eraseIfGone(connection, gone, [attachment]);
        else clean++;
        cursors.set(attachment, page[PAGE - 1]?.id ?? NIL);
        if (page.length < PAGE) break;
      }
    }
  };
}

function readPage(
  connection: Connection,
  { table, by }: Attachment,
  after: string,
): Promise<{ id: string; isGone: 0 | 1 }[]> {
  return connection.select(
    (
      sql,
    ) => `SELECT t.${by} AS id, ${flag(seemsGone(sql, `t.${by}`))} AS "isGone" FROM ${sql.lookup(table, 't', 'unlocked')}
      WHERE t.${by} > ${sql.value('id', after)} ORDER BY t.${by} ${sql.first(PAGE)}`,
  );
}
