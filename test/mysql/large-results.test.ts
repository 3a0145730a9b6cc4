import { defineJob, defineMessage, defineWorkflow, handler, job, workflow, type MessageFailed } from 'typeorm-outbox';
import { z } from 'zod';
import { gate, useHarness } from '../support/harness';

const harness = useHarness();
const jobs = () => harness.host().jobs('autocommit');
const roomy = { maxPayloadBytes: 64 * 1024 * 1024 };
const UNSTORABLE = expect.stringMatching(/The result cannot be stored.*max_allowed_packet/);
const Export = defineJob('export', { schema: z.number(), result: z.string(), retry: { maxAttempts: 3 } });

let packet: number;
beforeAll(async () => {
  packet = Number((await harness.dataSource.query('SELECT @@max_allowed_packet AS most'))[0].most);
});

const tooLong = () => packet + 1000;

test.each([false, true])(
  'a result over max_allowed_packet fails its own job at once (transactional: %s)',
  async (transactional) => {
    const run = jest.fn((length: number) => 'x'.repeat(length));
    const onError = jest.fn();
    const heard = gate<MessageFailed>();
    const [huge, small] = await jobs().scheduleMany(Export, [{ params: tooLong() }, { params: 1 }]);
    await harness.worker([job(Export, run, { transactional }), handler(Export.failed, heard.open)], {
      ...roomy,
      onError,
    });

    expect(await harness.reaches(huge!, 'Failed')).toMatchObject({ attempts: 1, error: { message: UNSTORABLE } });
    await harness.reaches(small!, 'Succeeded');
    expect(await heard.opened).toMatchObject({ message: { id: huge, payload: tooLong() } });
    expect({ runs: run.mock.calls.length, reports: onError.mock.calls.length }).toEqual({ runs: 2, reports: 1 });
  },
);

test.each([false, true])(
  'such a result of a step fails that step at once (transactional: %s)',
  async (transactional) => {
    const Flow = defineWorkflow('flow');
    const run = jest.fn(() => 'x'.repeat(tooLong()));
    const id = await jobs().schedule(Flow, undefined);
    await harness.worker([workflow(Flow, (_, flow) => flow.step('export', run, { transactional }))], roomy);
    expect(await harness.reaches(id, 'Failed')).toMatchObject({
      error: { name: 'StepFailedError', message: UNSTORABLE },
    });
    expect(run).toHaveBeenCalledTimes(1);
  },
);

test('a failure whose MessageFailed would be over max_allowed_packet is recorded, and told without the payload', async () => {
  const Large = defineMessage<string>('large', { retry: { maxAttempts: 1 } });
  const heard = gate<MessageFailed>();
  // With a stack trace in it, the text goes to the server as Base64, which is a third longer.
  const payload = 'x'.repeat(Math.floor(packet * 0.75) - 3000);
  const id = await harness.host(roomy).queue('autocommit').enqueue(Large, payload);
  const fail = handler(Large, () => Promise.reject(new Error('y'.repeat(3000))));
  await harness.worker([fail, handler(Large.failed, heard.open)], roomy);
  const { message } = await heard.opened;
  expect({ id: message.id, length: (message.payload as string | undefined)?.length }).toEqual({
    id,
    length: undefined,
  });
});
