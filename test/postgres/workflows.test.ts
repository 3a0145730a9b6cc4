import { randomUUID } from 'node:crypto';
import { NIL } from 'uuid';
import { hasOpenChild, readChildren } from '../../lib/workflows/child-rows';
import { ChildWatch } from '../../lib/workflows/child-watch';
import { readHistories } from '../../lib/workflows/records';
import { deliverSignals } from '../../lib/workflows/signal-watch';
import { nextSignal } from '../../lib/workflows/signals';
import { Go, Main } from '../database/fixtures/workflow-kit';
import { uniqueName } from '../support/harness';
import { useStore } from '../support/store';
import { explainStatements } from './fixtures/explained';

const kit = useStore();
const t = kit.harness;
const sql = (text: string) => t.dataSource.query(text);

test('a role with the documented grants sends signals, and can read no payload', async () => {
  const [role, s] = [uniqueName('web'), `"${t.schema}"`];
  await sql(`CREATE ROLE ${role}; GRANT ${role} TO CURRENT_USER; GRANT USAGE ON SCHEMA ${s} TO ${role};
    GRANT SELECT (id, type, entity_id, tenant_id) ON ${s}.body TO ${role}; GRANT SELECT (id) ON ${s}.pending, ${s}.outcome TO ${role};
    GRANT INSERT ON ${s}.workflow_signal TO ${role}`);
  t.onCleanup(() => sql(`DROP OWNED BY ${role}; DROP ROLE ${role}`));
  const dataSource = await t.connect({ extra: { options: `-c role=${role}` } });
  const id = await t.host().jobs('autocommit').schedule(Main, undefined, { entityId: 7 });
  const jobs = t.host({ dataSource }).jobs('autocommit');

  expect([await jobs.signal(id, Go), await jobs.signal({ workflow: Main, entityId: 7 }, Go)]).toEqual([1, 1]);
  await expect(dataSource.query(`SELECT payload FROM ${s}.body`)).rejects.toThrow('permission denied');
});

describe.each(['while they were empty', 'while all rows were of one large workflow', 'just now'])(
  'with statistics of the tables that were taken %s',
  (when) => {
    const MANY = 5000;

    async function addMap(children: number) {
      const step = { id: randomUUID(), workflowId: await t.host().jobs('autocommit').schedule(Main) };
      await sql(`
        INSERT INTO ${t.table('workflow_step')}
          (id, workflow_id, started_at, attempts, total, launched, fail_fast, watched, redo, name, kind, state)
        SELECT CASE n WHEN 1 THEN '${step.id}' ELSE gen_random_uuid() END, '${step.workflowId}', now(), 0, 0, true, true,
          n = 1, false, n, 'map', 'Waiting' FROM generate_series(1, ${children}) n;
        INSERT INTO ${t.table('workflow_child')} (id, workflow_id, step_id, ordinal, state)
        SELECT CASE n WHEN ${children} THEN '${step.workflowId}' ELSE gen_random_uuid() END, '${step.workflowId}', '${step.id}', n, 'Open'
        FROM generate_series(1, ${children}) n;
        INSERT INTO ${t.table('workflow_signal')} (id, workflow_id, sent_at, seen, taken, name)
        SELECT gen_random_uuid(), '${step.workflowId}', now(), false, false, 'go' FROM generate_series(1, ${children})`);
      return step;
    }

    test('following up children and signals reads only a few rows', async () => {
      const analyzeIf = (now: string) =>
        when.includes(now) &&
        sql(`VACUUM ANALYZE ${['step', 'child', 'signal'].map((name) => t.table(`workflow_${name}`)).join()}`);
      await analyzeIf('empty');
      const large = await addMap(MANY);
      await analyzeIf('large');
      const small = await addMap(3);
      // The child that stays open has the id of an unfinished message, and is the last in the table.
      await sql(`UPDATE ${t.table('workflow_child')} SET state = 'Succeeded' WHERE id <> workflow_id;
        UPDATE ${t.table('workflow_child')} SET ordinal = 0 WHERE id = workflow_id;
        UPDATE ${t.table('workflow_signal')} SET seen = true, taken = true`);
      await analyzeIf('just now');
      const { costOf } = await explainStatements(kit);
      const { connections } = kit.worker;
      const [connection, watch] = [connections.in('autocommit'), new ChildWatch(connections, () => {})];

      const costs = await costOf(async () => {
        await watch.check([large.id, small.id]);
        await watch.repair(NIL);
        await deliverSignals(connections, () => {});
        for (const step of [large, small]) {
          expect(await hasOpenChild(connection, step)).toBe(true);
          await nextSignal(connection, step.workflowId, 'go');
        }
        await readChildren(connection, small);
        await readHistories(connection, [small.workflowId]);
      });

      expect(costs.filter(({ rows }) => rows > 50)).toEqual([]);
    });
  },
);
