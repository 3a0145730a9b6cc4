import { DataSource } from 'typeorm';
import { bindOptions, ConfigurationError, createMessaging, type MessagingConfig } from 'typeorm-outbox';

function warnings(config: MessagingConfig) {
  const lines: string[] = [];
  const logger = { warn: (line: string) => lines.push(line), error() {} };
  createMessaging({ dataSource: new DataSource({ type: 'postgres' }), logger, ...config });
  return lines;
}

describe.each<[string, (age: string) => MessagingConfig]>([
  ['retention', (age) => ({ retention: age })],
  ['retention.keepFor', (age) => ({ retention: { keepFor: age } })],
  ['retention.streams', (age) => ({ retention: { streams: { default: age } } })],
  ['retention in a configuration', (age) => bindOptions({ config: { retention: age }, env: {} })],
  [
    "a stream's in a configuration",
    (age) => bindOptions({ config: { retention: { streams: { default: age } } }, env: {} }),
  ],
  ['MESSAGING_RETENTION', (age) => bindOptions({ env: { MESSAGING_RETENTION: age } })],
  ['MESSAGING_RETENTION_KEEP_FOR', (age) => bindOptions({ env: { MESSAGING_RETENTION_KEEP_FOR: age } })],
  ['MESSAGING_RETENTION_STREAMS_DEFAULT', (age) => bindOptions({ env: { MESSAGING_RETENTION_STREAMS_DEFAULT: age } })],
])('%s', (_, given) => {
  test('refuses what would delete far sooner than it reads, and offers what to write', () => {
    for (const age of ['6M', ' 6 M ', '30', '0.5', '59999']) {
      expect(() => warnings(given(age))).toThrow(ConfigurationError);
      expect(() => warnings(given(age))).toThrow(/'180d'.*'6m'/);
    }
    expect(() => warnings(given('3 months'))).toThrow('use days');
  });

  test('warns of the seconds of a month, and takes what is plain in silence', () => {
    expect(warnings(given('2592000'))).toEqual([expect.stringMatching(/is 2592000 milliseconds.*'2592000s'/)]);
    for (const age of ['0', '6m', '6 MIN', '30ms', '180D', '60000', '86400000'])
      expect(warnings(given(age))).toEqual([]);
  });
});

test('a number stays milliseconds, with a warning if it looks like days or seconds', () => {
  for (const retention of [30, 3600, 604_800])
    expect(warnings({ retention })).toEqual([expect.stringContaining(`is ${retention} milliseconds`)]);
  for (const retention of [0, 300_000, 7 * 86_400_000]) expect(warnings({ retention })).toEqual([]);
});

test('a duration that deletes nothing may have no unit', () => {
  const env = { MESSAGING_POLL_INTERVAL: '30', MESSAGING_RETENTION_SWEEP_INTERVAL: '30', MESSAGING_LEASE: '6m' };
  expect(bindOptions({ env })).toEqual({ pollInterval: 30, retention: { sweepInterval: 30 }, lease: '6m' });
});
