import { MAX, NIL } from 'uuid';
import type { GroupHeads, GroupWalk } from '../../storage/records';
import { selectList, type Columns, type Sql } from '../../storage/sql';
import { toGroups, type Head } from '../heads';
import type { StatementSender } from './statement-sender';
import { CLAIMABLE, inOrder, type DueRow } from './lanes';
import { fromStandard, text, unionOf, type MysqlSql } from './sql';

/** How many entries of pending_group one step reads of a type. It passes many small groups, or leaps a large one. */
const STEP = 100;

/** Steps from group to group through pending_group. It reads a few entries of a group, however many wait there. */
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

  const laps = [
    { from: after, to: MAX as string },
    { from: NIL as string, to: after },
  ];
  // These are read first, so that a guard among them is never newer than the rows.
  const [own, ...firstStep] = await sender.send([
    fromStandard(`SELECT ${selectList(beside(sql))}`),
    ...stepSql(after, MAX),
  ]);
  const visited: string[] = [];
  for (let step: typeof firstStep | undefined = firstStep; laps[0] && visited.length < groups; step = undefined) {
    step ??= await sender.send(stepSql(laps[0].from, laps[0].to));
    const found = step.map(({ rows }) => (rows as { id: string }[]).map(({ id }) => id));
    // Beyond the last group of a type that has more, that type's groups are not yet known.
    const [reached] = found.flatMap((ids) => ids[STEP - 1] ?? []).sort();
    visited.push(...[...new Set(found.flat())].filter((id) => reached === undefined || id <= reached).sort());
    if (reached === undefined) laps.shift();
    else laps[0].from = reached;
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
