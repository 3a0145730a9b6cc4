import { command } from '../support/cli';
import { useHarness } from '../support/harness';

const harness = useHarness();

test.each([
  ['status --window 2M'],
  ['health --max-lag 2M'],
  ['list --since 2M'],
  ['list --until 2M'],
  ['list --finished-since 2M'],
  ['cancel --yes --until 2M'],
  ['retry --yes --older-than 2M'],
  ['erase --user 7 --yes --timeout 2M'],
  ['throttles set mail --force --rate 10/2M'],
])('the command %s is refused', async (line) => {
  const { code, err } = await command(harness.schema, ...line.split(' '));
  expect(err).toMatch(/minutes, not months.*2m'? for minutes/);
  expect(code).not.toBe(0);
});
