import { BatchQueue, toBatches } from '../../lib/support/batch-queue';
import { gate } from '../support/harness';

const byLength = { maxCount: 3, maxLength: 4, lengthOf: (text: string) => text.length };

test('a batch ends at its count or its length, and an item that is too long goes alone', () => {
  expect(toBatches(['a', 'b', 'c', 'd', 'eee', 'toolong', 'f'], byLength)).toEqual([
    ['a', 'b', 'c'],
    ['d', 'eee'],
    ['toolong'],
    ['f'],
  ]);
});

test('what is added while a batch is under way waits, and joins the next', async () => {
  const [firstSent, firstAnswered, secondSent] = [gate(), gate(), gate()];
  const sent: string[][] = [];
  const queue = new BatchQueue(byLength, async (batch) => {
    if (sent.push(batch) > 1) return secondSent.open();
    firstSent.open();
    await firstAnswered.opened;
  });
  queue.add('a');
  queue.add('b');
  await firstSent.opened;

  queue.add('c');
  await new Promise(setImmediate);
  queue.add('d');
  expect(sent).toEqual([['a', 'b']]);
  firstAnswered.open();

  await secondSent.opened;
  expect(sent[1]).toEqual(['c', 'd']);
});
