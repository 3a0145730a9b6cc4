import { MAX, NIL } from 'uuid';
import type { Choice, GroupHeads, GroupWalk } from '../../storage/records';
import { selectList, type Columns, type Sql } from '../../storage/sql';
import type { Write } from '../../storage/writes';
import { toGroups, type Head } from '../heads';
import type { MssqlConnection } from './connection';
import { CLAIMABLE } from './lanes';
import { joined, text, type Fragment } from './rows';
import { LOCK_OR_WAIT, ID, LOCK_OR_SKIP, TYPE } from './sql';
import { MssqlSql } from './syntax';
import { writeSql } from './writes';

/**
 * Lists the next throttle groups with their first due rows. It steps through the index pending_group, and reads only a
 * few entries of each group, however many messages wait there.
 */
export async function walkGroups<Beside>(
  connection: MssqlConnection,
  { stream, types, after, groups, each }: GroupWalk,
  beside: (sql: Sql) => Columns,
): Promise<Beside & { groups: GroupHeads[] }> {
  const [row] = await connection.select<Beside & { lines: string | null }>((sql) => {
    const start = sql.value('id', after);
    const most = sql.value('integer', groups);
    const ofType = `FROM ${sql.lookup('pending', 'p', 'candidates')}
      WHERE p.stream = ${sql.value('name', stream)} AND p.type = y.type AND p.parked = 0 AND p.group_id IS NOT NULL`;
    const columns = {
      ...beside(sql),
      lines: `(SELECT STRING_AGG(CAST(CONCAT(n, N' ', group_id, N' ', id, N' ', type) AS nvarchar(max)), NCHAR(10)) FROM @heads)`,
    };
    return `DECLARE @wanted TABLE (type ${TYPE});
      DECLARE @walk TABLE (n int PRIMARY KEY, group_id ${ID});
      DECLARE @heads TABLE (n int, group_id ${ID}, id ${ID}, type ${TYPE});
      DECLARE @group char(36) = ${start}, @until char(36) = '${MAX}', @step int = 0, @lap int = 0;
      INSERT INTO @wanted ${sql.forEach('name', types, (type) => `SELECT ${type} AS type`)};
      WHILE @step < ${most} + 2 AND @step - @lap < ${most} AND @lap < 2
      BEGIN
        SET @group = (SELECT MIN(g.group_id) FROM @wanted y CROSS APPLY (
          SELECT TOP (1) p.group_id ${ofType} AND p.group_id > @group AND p.group_id <= @until ORDER BY p.group_id) g);
        IF @group IS NULL
        BEGIN
          SELECT @group = '${NIL}', @until = ${start};
          SET @lap = @lap + 1;
        END
        ELSE INSERT INTO @walk (n, group_id) VALUES (@step, @group);
        SET @step = @step + 1;
      END;
      INSERT INTO @heads
      SELECT ROW_NUMBER() OVER (ORDER BY w.n, h.priority DESC, h.available_at, h.id), w.group_id, h.id, y.type
      FROM @walk w CROSS JOIN @wanted y OUTER APPLY (
        SELECT TOP (${sql.value('integer', each)}) p.id, p.priority, p.available_at ${ofType}
          AND p.group_id = w.group_id AND ${CLAIMABLE} ORDER BY p.priority DESC, p.available_at, p.id) h;
      SELECT ${selectList(columns)}`;
  });
  const { lines, ...rest } = row!;
  return { ...(rest as Beside), groups: toGroups(headsIn(lines?.split('\n') ?? [])) };
}

/** Parses the walk's result. Each line holds its own number, a group, the id of a row or nothing, and a type. */
function headsIn(lines: string[]): Head[] {
  return lines
    .sort((a, b) => parseInt(a, 10) - parseInt(b, 10))
    .map((line) => {
      const [, groupId, id, ...type] = line.split(' ');
      return [groupId!, id!, type.join(' ')];
    });
}

/**
 * The part of a claim that locks a throttle's chosen rows into `@due`. If the guard shows that the choice is out of
 * date, it sets `@outrun` instead.
 */
export function lockChosen(schema: string, { ids, guard, inserts }: Choice): Fragment {
  let statements = 0;
  const newSql = (): MssqlSql => new MssqlSql(schema, false, `g${statements++}`);
  const write = (one: Write): Fragment[] => writeSql(newSql, one, LOCK_OR_WAIT);
  const sql = newSql();
  const lock = `INSERT INTO @due SELECT p.id, p.type, p.priority, p.available_at, p.charged, p.attempts, p.owner
    FROM ${schema}.pending p WITH (${LOCK_OR_SKIP}, FORCESEEK) WHERE ${sql.among('p.id', 'id', ids)} AND ${CLAIMABLE};`;
  return joined([
    ...write(guard),
    text('IF @@ROWCOUNT = 0 SELECT @outrun = 1, @more = 1; ELSE BEGIN'),
    ...inserts.flatMap(write),
    { sql: lock, parameters: sql.parameters },
    text('END;'),
  ]);
}
