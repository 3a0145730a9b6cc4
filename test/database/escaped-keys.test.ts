// Node 24 and 26 can misread an object's key that holds an escape, once a similar key has been parsed in the process.
import { defineMessage, defineSignal, defineWorkflow, handler, workflow } from 'typeorm-outbox';
import { z } from 'zod';
import { useHarness } from '../support/harness';
import { callSql } from '../support/sql-interface';

const harness = useHarness();
const consumers = { default: {} };
const roles = z.record(z.string(), z.number());
const ROLES = { 'CORP\\anna': 1 };

/** Objects with the misleading key, kept so that V8 does not forget their shape. */
const misleading: unknown[] = [];
beforeAll(() => void misleading.push(JSON.parse(JSON.stringify({ 'CORP\\\\ann': 1 }))));

test('a key with a backslash reaches a handler and an operator unchanged', async () => {
  const Grant = defineMessage('grant', { schema: roles });
  const seen: unknown[] = [];
  const grant = handler(Grant, ({ payload, metadata }) => void seen.push({ payload, metadata }));
  const host = harness.host({ consumers, handlers: [grant] });
  const id = await host.queue('autocommit').enqueue(Grant, ROLES, { metadata: ROLES });
  await host.drain();
  expect(seen).toEqual([{ payload: ROLES, metadata: ROLES }]);
  expect((await harness.get(id))!.payload).toEqual(ROLES);
});

test('it is unchanged in steps, signals and results', async () => {
  const Review = defineWorkflow('review', { result: z.array(roles) });
  const Granted = defineSignal('granted', { schema: roles });
  const review = workflow(Review, async (_, flow) => [
    await flow.step('read', () => ROLES),
    await flow.waitFor('grant', Granted),
  ]);
  const host = await harness.worker([review]);
  const id = await host.jobs('autocommit').schedule(Review);
  await host.jobs('autocommit').signal(id, Granted, ROLES);
  expect(await host.resultOf(Review, id)).toEqual([ROLES, ROLES]);
});

test('escaped keys keep their order and meaning in JSON that another program has written', async () => {
  const payload = String.raw`{ "z" : "\":", "\u005f_proto__" : [{"\\": 1, "\\" : 2}], "a\"" : {"\n": "\\"}, "b": null }`;
  let text = '';
  const read = handler(defineMessage<unknown>('read'), (message) => void (text = JSON.stringify(message.payload)));
  await callSql(harness.dataSource, harness.table('send'), { type: 'read', payload });
  await harness.host({ consumers, handlers: [read] }).drain();
  expect(text).toBe(String.raw`{"z":"\":","__proto__":[{"\\":2}],"a\"":{"\n":"\\"},"b":null}`);
});
