import { defineJob, defineWorkflow, handler, job, workflow, type Flow } from 'typeorm-outbox';
import { useHarness } from '../support/harness';

const t = useHarness();
const [Export, Middle, Top] = [defineJob('export'), defineWorkflow('middle'), defineWorkflow('top')];

/** Fails a child of user 7 under two workflows that are nobody's, erases that user, and resolves with all that is left. */
async function leftAfterErasure(middle: (child: Promise<unknown>) => unknown): Promise<string> {
  const { admin } = t.host();
  await t.host().jobs('autocommit').schedule(Top);
  const handlers = [
    job(Export, () => Promise.reject(new Error('No file of "secret"'))),
    workflow(Middle, (_, flow: Flow) => middle(flow.run('export', Export, undefined, { userId: 7 }))),
    workflow(Top, (_, flow) => flow.run('middle', Middle)),
    handler(Top.failed, () => {}),
  ];
  await t.host({ handlers, consumers: { default: {} } }).drain();

  expect(await admin.erase({ userId: 7 })).toMatchObject({ remaining: 0 });

  expect(await admin.count({ state: 'Failed' })).toBe(2);
  const { messages } = await admin.list();
  return JSON.stringify(await Promise.all(messages.map(({ id }) => admin.get(id))));
}

test.each<[string, (child: Promise<unknown>) => unknown]>([
  ['as it is', (child) => child],
  ['as a cause', (child) => child.catch((cause: unknown) => Promise.reject(new Error('No export.', { cause })))],
])('erasing a child takes its error from the workflows above it, which have passed it on %s', async (_name, middle) => {
  expect(await leftAfterErasure(middle)).not.toContain('secret');
});

test("erasing a child leaves a parent's error that does not quote it", async () => {
  const left = await leftAfterErasure((child) => child.catch(() => Promise.reject(new Error('No export.'))));

  expect({ hasSecret: left.includes('secret'), hasOwn: left.includes('No export.') }).toEqual({
    hasSecret: false,
    hasOwn: true,
  });
});
