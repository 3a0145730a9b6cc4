import { startChild } from '../support/child';
import { useHarness } from '../support/harness';

const harness = useHarness();

test('availableAt is the same instant from a process in New York, whatever useUTC says', async () => {
  const child = startChild(harness, require.resolve('./fixtures/time-zone-host'), {}, { TZ: 'America/New_York' });
  expect(await child.exited).toBe(0);
  const lines = [...child.output().matchAll(/^([\da-f-]{36}) (.*)$/gm)];
  const readHere = await Promise.all(lines.map(async ([, id]) => (await harness.get(id!))!.availableAt.toISOString()));
  const threeTimes = Array(3).fill('2027-11-07T06:30:00.000Z');
  expect({ readInNewYork: lines.map((line) => line[2]), readHere }).toEqual({
    readInNewYork: threeTimes,
    readHere: threeTimes,
  });
});
