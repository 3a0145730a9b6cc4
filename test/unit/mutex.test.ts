import { setImmediate as nextTurn } from 'node:timers/promises';
import { Mutex } from '../../lib/support/mutex';

test('work runs one piece at a time and in order, and goes on after a failure', async () => {
  const mutex = new Mutex();
  const events: string[] = [];
  const work = (name: string) => async () => {
    events.push(`${name} begins`);
    await nextTurn();
    events.push(`${name} ends`);
    if (name === 'first') throw new Error('The first has failed.');
    return name;
  };

  const results = Promise.allSettled([mutex.run(work('first')), mutex.run(work('second'))]);
  await mutex.idle();

  expect(events).toEqual(['first begins', 'first ends', 'second begins', 'second ends']);
  expect(await results).toMatchObject([{ status: 'rejected' }, { status: 'fulfilled', value: 'second' }]);
});
