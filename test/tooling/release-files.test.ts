import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { globSync } from 'tinyglobby';
import { builtReleases, type Release } from '../support/release';
import { API_REPORT, buildRelease } from '../support/release-build';
import { lossesBetween } from './fixtures/api-losses';
import { root } from './fixtures/manifest';

/** Text of the API report that has changed, and what it was. */
type Change = [now: string | RegExp, before: string];

/** The changes since 0.2.0 that the comparison takes for losses. Say for each why a program of that release survives it. */
const SINCE_0_2_0: Change[] = [];

/** The changes from 0.1.0 to 0.2.0. Each gives more than it did, or also takes an event. */
const UNTIL_0_2_0: Change[] = [
  ['readonly queue: MessageQueue;', 'readonly queue: IMessageQueue;'],
  ['readonly jobs: JobScheduler;', 'readonly jobs: IJobScheduler;'],
  // Release 0.1.0 has no `waitingFor`.
  ["MessageDetails extends Omit<MessageSummary, 'waitingFor'>, JobDetails", 'MessageDetails extends MessageSummary'],
  ["(Counts & Pick<Depth, 'type' | 'throttle' | 'behindUnhandled'>)[]", '(Counts & { readonly type: string; })[]'],
  // Without a `result`, Returned is unknown.
  [
    /(?<=function job<T, Input), Returned = unknown(>\(definition: JobDefinition<T, Input), unknown, Returned(.*?)Returning<Returned>/,
    '$1$2unknown',
  ],
  [/(?<=interface Recorder \{\s+queue\(scope\?: TransactionScope\): )MessageQueue/, 'IMessageQueue'],
  [/(?<=interface Recorder \{[^}]+jobs\(scope\?: TransactionScope\): )JobScheduler/, 'IJobScheduler'],
  [' | IBatchHandler<Message<NoInfer<T>>>>, type: MessageDefinition', '>, type: MessageDefinition'],
  // RunJobResult extends RunResult.
  [/(?<=function runJob<.*JobDefinition<T, Input), Result(>[^;]*Promise<)RunJobResult<Result>/, '$1RunResult'],
  ['D extends EventDefinition<unknown, infer Input> ? Input : ', ''],
  ['D extends EventDefinition<infer Output, unknown> ? Output : ', ''],
  [' | EventDefinition<unknown, Input>): RecordedMessage', '): RecordedMessage'],
];

const CHANGES: Record<Release, Change[]> = { '0.1.0': [...SINCE_0_2_0, ...UNTIL_0_2_0], '0.2.0': SINCE_0_2_0 };
const SCRIPT_COUNTS: Record<Release, number> = { '0.1.0': 9, '0.2.0': 32 };

const releases = builtReleases();
const read = (folder: string, file: string) => fs.readFileSync(path.join(folder, file), 'utf8');

describe.each(releases)('since release $release', ({ release, schemaVersion, folder }) => {
  test('its migrations are unchanged, and its schema versions have gained no file', () => {
    const migrationsIn = (cwd: string) =>
      Object.fromEntries(globSync(`schema/*/00[1-${schemaVersion}].*`, { cwd }).map((file) => [file, read(cwd, file)]));
    const released = migrationsIn(folder);
    expect(Object.keys(released)).toHaveLength(SCRIPT_COUNTS[release]);
    expect(migrationsIn(root)).toEqual(released);
  });

  test('the API report has only gained', () => {
    const asReleased = CHANGES[release].reduce(
      (report, [now, before]) => report.replace(now, before),
      read(root, API_REPORT),
    );
    expect(lossesBetween(read(folder, API_REPORT), asReleased)).toEqual([]);
  });
});

describe('an API report', () => {
  const released = read(releases[0]!.folder, API_REPORT);
  const lossesAfter = (from: string, to: string) => {
    expect(released).toContain(from);
    return lossesBetween(released, released.replace(from, to));
  };

  test.each([
    ['function currentTenant(): string | undefined;', '', 'currentTenant is gone'],
    ['function createRecorder(', '## other\n\nfunction createRecorder(', 'createRecorder is gone'],
    ['\nclass JobWorker', '\n// exported as a type only\nclass JobWorker', 'JobWorker is now exported as a type only'],
    ['    readonly id: string;\n    readonly jobType', '    readonly jobType', 'RecurringSchedule no longer has'],
    ['    batchSize?: number;', '    batchSize: number;', 'ActionOptions no longer has batchSize?'],
    ['    dryRun?: boolean;', '    dryRun?: boolean;\n    reason: string;', 'ActionOptions needs reason'],
    ["'fixed' | 'exponential' |", "'exponential' |", 'Backoff is no longer'],
    ['Promise<FinalState>', 'Promise<FinalState | undefined>', 'Admin no longer has waitFor'],
    ['readonly matched: number', 'readonly matched: number | string', 'ActionResult no longer has'],
    ['pause(stream: string)', 'pause(stream: string, reason: string)', 'Admin no longer has pause'],
    ['function defineJob<T = undefined>(name: string, options?: JobOptions): JobDefinition<T>;', '', 'defineJob is no'],
    ['interface JobOptions extends DefinitionOptions', 'interface JobOptions', 'JobOptions is no longer'],
    ['    protected wait(', '    abstract init(): void;\n    protected wait(', 'HostedWorker needs abstract init'],
    ['    readonly recovered: boolean;', '', 'MessagingEvent is no longer'],
  ])('would lose by changing %j to %j', (from, to, loss) => {
    expect(lossesAfter(from, to)[0]).toContain(loss);
  });

  test.each([
    ['    dryRun?: boolean;', '    dryRun?: boolean | undefined;\n    reason?: string;'],
    ['    readonly matched: number;', '    readonly total: number;\n    readonly matched: number;'],
    ["'fixed' | 'exponential' |", "'fixed' | 'linear' | 'exponential' |"],
    ['pause(stream: string)', 'pause<T = string>(stream: string, reason?: T)'],
    ['function currentTenant(', 'function currentUser(): string;\n\nfunction currentTenant('],
  ])('would only gain by changing %j to %j', (from, to) => expect(lossesAfter(from, to)).toEqual([]));
});

test('building the release in a shallow clone says how to get the history', () => {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'typeorm-outbox-shallow-'));
  const [repository, cache] = [path.join(folder, 'clone'), path.join(folder, 'cache')];
  try {
    execFileSync('git', ['clone', '--quiet', '--depth=1', '--no-checkout', `file://${root}`, repository]);
    expect(() => buildRelease({ repository, cache })).toThrow('git fetch --unshallow');
    expect(fs.readdirSync(cache)).toEqual([]);
  } finally {
    fs.rmSync(folder, { recursive: true, force: true });
  }
});
