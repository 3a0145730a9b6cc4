import { z } from 'zod';
import { defineMessage, type Message } from 'typeorm-outbox';
import { Attempt, type HandlerServices } from '../../lib/handlers/attempt';
import type { Handler } from '../../lib/handlers/registry';

const definition = defineMessage('amount', { schema: z.coerce.number() });
const stored = (id: string, payload: unknown) => ({ id, type: 'amount', payload }) as Message;

function attemptOf(input: Message | Message[], call: Handler['call']) {
  const route = { definition, handlers: [{ transactional: false, call }], recurring: [], transactional: false };
  const plan = { route, input, number: 1, maxAttempts: 1, scheduledAt: 0, timeout: undefined, transaction: undefined };
  return new Attempt({ settings: { inherit: [] } } as unknown as HandlerServices, plan);
}

const run = (...args: Parameters<typeof attemptOf>) => attemptOf(...args).run();

test("an attempt ends with its handler's value", async () => {
  const completion = await run(stored('a', '21'), async (message) => (message as Message<number>).payload * 2);

  expect(completion).toEqual({ kind: 'returned', value: 42 });
});

test.each([1, 3])(
  'an attempt gives an array of %i messages, each parsed, to one call of its handler',
  async (count) => {
    const ids = ['a', 'b', 'c'].slice(0, count);
    const call = jest.fn((messages) => (messages as Message[]).map(({ id, payload }) => [id, payload]));

    const completion = await run(
      ids.map((id, n) => stored(id, String(n))),
      call,
    );

    expect(completion).toEqual({ kind: 'returned', value: ids.map((id, n) => [id, n]) });
    expect(call).toHaveBeenCalledTimes(1);
  },
);

test('one unreadable payload among many fails only its own message', async () => {
  const call = jest.fn((messages) => (messages as Message[]).map(({ id }) => id));
  const attempt = attemptOf([stored('a', 'many'), stored('b', '1')], call);

  const completion = await attempt.run();

  expect(attempt.completionOf('a', completion)).toMatchObject({
    kind: 'threw',
    error: { name: 'InvalidMessageError' },
  });
  expect(attempt.completionOf('b', completion)).toEqual({ kind: 'returned', value: ['b'] });
});
