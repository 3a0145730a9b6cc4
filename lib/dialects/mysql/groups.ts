import { MAX, NIL } from 'uuid';
import type { GroupHeads, GroupWalk } from '../../storage/records';
import { selectList, type Columns, type Sql } from '../../storage/sql';
import { toGroups, type Head } from '../heads';
import { CLAIMABLE, inOrder, type DueRow } from './lanes';
import { fromStandard, text, unionOf, type MysqlSql } from './sql';
import type { StatementSender } from './statement-sender';

/**
 * How many entries of the index pending_group one step reads for each type. A step thus covers many small groups, or
 * gets past one large group.
 */
const STEP = 100;

/**
 * Lists the next throttle groups with their first due rows. It steps through the index pending_group, and reads only a
 * few entries of each group, however many messages wait there.
 */
export async function walkGroups<Beside>(
  sender: StatementSender,
  sql: MysqlSql,
  { stream, types, after, groups, each }: GroupWalk,
  beside: (sql: Sql) => Columns,
): Promise<Beside & { groups: GroupHeads[] }> {
  const ofType = (type: string): string => `FROM ${sql.scan('pending', 't')} FORCE INDEX (pending_group)
    WHERE t.stream = ${text(stream)} AND t.type = ${text(type)} AND t.parked = 0`;
  const stepSql = (from: string, to: string): string[] =>
    types.map(
      (type) => `SELECT t.group_id AS id ${ofType(type)} AND t.group_id > '${from}' AND t.group_id <= '${to}'
      ORDER BY t.group_id LIMIT ${STEP}`,
    );

  // The walk goes from `after` to the highest id, and then from the lowest id back to `after`.
  const ranges = [
    { from: after, to: MAX as string },
    { from: NIL as string, to: after },
  ];
  // The caller's own columns are read first. They hold the guard of the later claim, which must never be newer than the
  // rows.
  const [own, ...firstStep] = await sender.send([
    fromStandard(`SELECT ${selectList(beside(sql))}`),
    ...stepSql(after, MAX),
  ]);
  const visited: string[] = [];
  for (let step: typeof firstStep | undefined = firstStep; ranges[0] && visited.length < groups; step = undefined) {
    step ??= await sender.send(stepSql(ranges[0].from, ranges[0].to));
    const found = step.map(({ rows }) => (rows as { id: string }[]).map(({ id }) => id));
    // A type that has filled its step may have more groups after its last entry. So the list of groups is complete only
    // up to the lowest such entry.
    const [reached] = found.flatMap((ids) => ids[STEP - 1] ?? []).sort();
    const groupIds = [...new Set(found.flat())].sort();
    visited.push(...groupIds.filter((id) => reached === undefined || id <= reached));
    if (reached === undefined) ranges.shift();
    else ranges[0].from = reached;
  }

  const walked = visited.slice(0, groups);
  const queries = walked.flatMap((groupId) =>
    types.map(
      (type) => `SELECT t.id, t.type, t.urgency, t.available_at AS dueAt, t.group_id AS groupId ${ofType(type)}
      AND t.group_id = '${groupId}' AND ${CLAIMABLE} ORDER BY t.urgency, t.available_at, t.id LIMIT ${each}`,
    ),
  );
  const rows = queries.length > 0 ? (await sender.send([unionOf(queries)]))[0]!.rows : [];
  const heads = (rows as (DueRow & GroupHeads)[])
    .sort(inOrder)
    .map(({ groupId, id, type }): Head => [groupId, id, type]);
  return { ...(own!.rows[0] as Beside), groups: toGroups([...walked.map((id): Head => [id, null, '']), ...heads]) };
}
