import { readFileSync } from 'node:fs';
import path from 'node:path';
import { globSync } from 'tinyglobby';
import { captureStatements, type Statement } from '../tsql/capture';
import { allViolations } from '../tsql/rules';

let statements: Statement[];
beforeAll(async () => {
  statements = await captureStatements();
});

const sentBy = (name: string) => statements.filter(({ sources }) => sources.some((source) => source.startsWith(name)));

/** The names of the public methods of an interface or a class, read from its source. */
function methodsOf(name: string) {
  const files = globSync('{storage,admin/store,jobs}/*.ts', { cwd: path.join(__dirname, '../../lib'), absolute: true });
  const source = files.map((file) => readFileSync(file, 'utf8')).join('\n');
  const [body] = source.match(new RegExp(`^export (?:interface|class) ${name} [^]*?^}`, 'm'))!;
  return body.match(/(?<=^ {2}(?:async )?)(?!constructor)\w+(?=\??[(<])/gm)!;
}

const WITHOUT_SQL = ['announce', 'describe'];

test.each([
  ['Store', ''],
  ['SchemaStore', 'schema.'],
  ['ScheduleStore', 'schedules.'],
  ['WorkerStore', 'worker.'],
  ['AdminReads', 'reads.'],
  ['AdminWrites', 'writes.'],
])('the capture calls every method of %s that sends SQL', (name, prefix) => {
  const called = statements.flatMap(({ sources }) => sources).map((source) => source.split(' ')[0]);
  const missing = methodsOf(name).filter(
    (method) => !WITHOUT_SQL.includes(method) && !called.includes(prefix + method),
  );
  expect(missing).toEqual([]);
});

test("the capture tells which statements can run in a caller's transaction", () => {
  const canRunInCaller = (name: string) => sentBy(name).some(({ inCaller }) => inCaller);
  expect(['enqueue', 'cancel', 'worker.settle'].filter(canRunInCaller)).toHaveLength(3);
  expect(['worker.claim', 'worker.purge', 'reads.', 'writes.'].filter(canRunInCaller)).toEqual([]);
});

test('the capture reaches the statements that depend on an earlier answer', () => {
  const inserts = (name: string) => sentBy(name).some(({ sql }) => sql.includes('INSERT INTO [outbox].body'));
  expect(inserts('worker.settle with a follow-up')).toBe(true);
  expect(inserts('worker.advanceSchedules')).toBe(true);
  expect(sentBy('schema.migrate').some(({ sql }) => sql.includes('CREATE TABLE [outbox].[pending]'))).toBe(true);
});

test.each([
  ['cancel', ['DELETE pending', 'INSERT outcome', 'INSERT nudge', 'INSERT cancel_request', 'UPDATE outcome']],
  ['schedules.upsert', ['INSERT schedule', 'UPDATE schedule']],
  ['schedules.enable', ['UPDATE schedule']],
  ['schedules.disable', ['UPDATE schedule']],
  ['schedules.remove', ['DELETE schedule']],
  ['worker.charge', ['UPDATE pending']],
  ['worker.dropKey', ['UPDATE pending']],
  ['worker.settle a retry', ['UPDATE pending', 'INSERT attempt_error']],
  ['worker.settle a failure', ['DELETE pending', 'INSERT outcome', 'INSERT attempt_error']],
  ['worker.recoverOwn', ['UPDATE pending']],
  ['worker.forgetDeadInstances', ['DELETE instance']],
  ['worker.abandon', ['UPDATE pending']],
  ['worker.sweepCancelRequests', ['DELETE pending', 'INSERT outcome', 'DELETE cancel_request']],
  ['worker.purge', ['DELETE outcome', 'DELETE attempt_error', 'DELETE body']],
  ['worker.advanceSchedules', ['UPDATE schedule']],
  ['writes.retry', ['DELETE outcome', 'INSERT pending', 'INSERT nudge']],
  ['writes.cancel', ['DELETE pending', 'UPDATE outcome', 'INSERT cancel_request']],
  ['writes.runNow', ['UPDATE pending']],
  ['writes.delete', ['DELETE pending', 'DELETE outcome', 'DELETE body']],
  ['writes.resume', ['DELETE paused_stream']],
  ['worker.purgeKeys', ['DELETE idempotency_key']],
  ['events.storeSubscription', ['INSERT subscription', 'UPDATE subscription']],
  ['events.removeSubscription', ['DELETE subscription']],
  ['events.check', ['UPDATE event']],
  ['events.replay', ['UPDATE event']],
  ['events.purge', ['DELETE outcome', 'DELETE body', 'DELETE event']],
  ['worker.walkGroups', ['UPDATE throttle', 'INSERT throttle_mark', 'DELETE throttle_mark']],
  ['cancelAll', ['DELETE pending', 'INSERT outcome']],
  ['erase', ['DELETE workflow_step', 'UPDATE workflow_child']],
  ['tallies.update', ['INSERT tally_cursor', 'UPDATE tally_cursor', 'DELETE tally']],
  ['throttles.file', ['UPDATE pending']],
  ['throttles.fence', ['UPDATE pending']],
  ['throttles.purge', ['DELETE throttle_mark']],
  ['throttles.set', ['INSERT throttle', 'INSERT throttle_rule', 'UPDATE throttle']],
  ['throttles.reset', ['DELETE throttle_rule', 'DELETE throttle_mark']],
  ['workflows.record', ['INSERT workflow_step', 'UPDATE workflow_child', 'INSERT job_result', 'INSERT job_progress']],
  ['workflows.sendSignal', ['INSERT workflow_signal']],
  ['workflows.deliverSignals', ['UPDATE workflow_signal', 'UPDATE pending']],
  ['workflows.watch', ['UPDATE workflow_step', 'UPDATE workflow_child', 'UPDATE pending', 'INSERT outcome']],
  ['workflows.purge', ['DELETE workflow_step', 'DELETE workflow_child', 'DELETE workflow_signal', 'DELETE job_result']],
])('the capture reaches the writes of %s', (name, expected) => {
  const write = /(INSERT|DELETE|UPDATE) (?:INTO|t FROM|t SET \[[^;]*? JOIN) \[outbox\]\.\[(\w+)\]/g;
  const writes = sentBy(name).flatMap(({ sql }) =>
    [...sql.matchAll(write)].map(([, verb, table]) => `${verb} ${table}`),
  );
  expect(writes).toEqual(expect.arrayContaining(expected));
});

test.each([
  ['publish', 'write_message'],
  ['enqueue with keys', 'write_message'],
  ['enqueue with idempotency keys', 'take_idempotency_key'],
  ['events.check', 'deliver'],
  ['events.replay', 'deliver'],
])('the capture reaches the call that %s makes of %s', (name, procedure) => {
  expect(sentBy(name).some(({ sql }) => sql.includes(`EXEC [outbox].${procedure} `))).toBe(true);
});

test("a statement in the application's transaction has no READPAST, which SERIALIZABLE refuses", () => {
  // A handler's transaction is READ COMMITTED.
  const isOfHandler = (source: string) => source.startsWith('worker.');
  const passing = statements.filter(({ inCaller, sql }) => inCaller && /WITH \([^)]*READPAST/.test(sql));
  expect(passing.flatMap(({ sources }) => sources).filter((source) => !isOfHandler(source))).toEqual([]);
});

test('a caller that locks waiting messages also locks their index entries, unless it is under SNAPSHOT', () => {
  const locks = sentBy('cancelAll').filter(
    ({ inCaller, sql }) => inCaller && /UPDATE t SET attempts[^;]*\[pending\]/.test(sql),
  );
  expect(locks).not.toEqual([]);
  expect(locks.filter(({ sql }) => !sql.includes('UPDLOCK'))).toEqual([]);
});

test('no statement has a gap where a name belongs', () => {
  expect(statements.filter(({ sql }) => /\bundefined\b/.test(sql)).map(({ sources }) => sources)).toEqual([]);
});

test('every statement keeps to the rules that a real SQL Server needs', async () => {
  expect(await allViolations()).toEqual([]);
});
