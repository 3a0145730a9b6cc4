import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { check as checkEpoch } from '../chaos/checks';
import { CAP, CHILDREN, Doomed, PACE, SAGA_STEPS } from '../chaos/contracts';
import type { Evidence, Intent } from '../chaos/evidence';
import { judgeThrottles } from '../chaos/judge';
import { levelOf } from '../chaos/levels';
import { logWriter, shelves } from '../chaos/logs';
import { checkThrottles } from '../chaos/throttle-checks';

const check = (evidence: Evidence) => [...checkEpoch(evidence), ...checkThrottles(evidence.log)];

const PER = PACE.rate.per;

/** Logs a throttled run of 10 ms. */
function admit({ log }: Evidence, type: string, group: string, at: number, { isSettled = true } = {}) {
  const [id, life] = [`${type} ${log.length}`, 'worker1.1'];
  log.push({ event: 'admitted', id, type, group, life, at }, { event: 'left', id, life, at: at + 10 });
  if (isSettled) log.push({ event: 'settled', id, life, at: at + 20 });
}

/** What a faultless run of a few messages leaves behind. A message's id is its type and its uid. */
function soundEvidence(): Evidence {
  const evidence: Evidence = {
    intents: [],
    effects: [],
    messages: [],
    trespasses: [],
    log: [],
    schedule: { from: 0, to: 1000 },
  };
  const life = 'worker1.1';
  const run = (
    type: string,
    uid: string,
    { id = `${type} ${uid}`, state = 'Succeeded', attempts = 1, hasEffect = false, drawn = 0 } = {},
  ) => {
    evidence.messages.push({ id, type, uid, state, attempts });
    for (const event of ['start', 'end'] as const) {
      evidence.log.push({ event, id, uid, attempt: attempts, life, at: evidence.log.length });
    }
    if (hasEffect) evidence.effects.push({ type, uid, messageId: id, attempt: attempts, drawn });
  };
  const intend = (type: string, uid: string, fields: Partial<Intent>) => {
    const plain = { position: 0, orderingKey: null, idempotencyKey: null, echoes: false };
    evidence.intents.push({ uid, type, messageId: `${type} ${uid}`, ...plain, ...fields });
  };
  const types = ['transactional', 'ordered', 'ordered', 'keyed', 'doomed', 'step'];
  types.forEach((type, position) => {
    const uid = `a#${position}`;
    const orderingKey = type === 'ordered' ? 'key' : null;
    intend(type, uid, { position, orderingKey, echoes: position === 0 });
    run(type, uid, type === 'doomed' ? { state: 'Failed', attempts: 3 } : { hasEffect: position === 0 });
  });
  run('echo', 'a#0');
  run(Doomed.failed.name, 'a#4', { hasEffect: true });
  run('continuation', 'a#5');
  for (const uid of ['c#0', 'c#1']) intend('idempotent', uid, { messageId: 'idempotent c#0', idempotencyKey: 'k' });
  run('idempotent', 'c#0', { hasEffect: true });
  for (const uid of ['c#2', 'c#3']) {
    const eventId = `happened ${uid}`;
    intend('happened', uid, { orderingKey: 'events' });
    evidence.messages.push({ id: eventId, type: 'happened', uid, state: 'Succeeded', attempts: 0 });
    run('happened/plain', uid);
    run('happened/transactional', uid, { hasEffect: true });
    evidence.log.push({ event: 'delivered', id: `happened/plain ${uid}`, uid, eventId, life, at: 0 });
  }
  intend('batched', 'd#0', {});
  run('batched', 'd#0', { hasEffect: true });
  intend('saga', 'd#1', {});
  evidence.messages.push({ id: 'saga d#1', type: 'saga', uid: 'd#1', state: 'Succeeded', attempts: 1, result: [7, 7] });
  for (const type of SAGA_STEPS)
    evidence.effects.push({ type, uid: 'd#1', messageId: 'saga d#1', attempt: 1, drawn: 7 });
  for (let n = 0; n < CHILDREN; n++) run('saga-child', 'd#1', { id: `child ${n}`, hasEffect: true, drawn: 7 });
  run('approve', 'd#1');
  // Each limit is reached, and again as soon as it allows.
  for (const at of [1000, 1000 + PER]) {
    for (let n = 0; n < CAP.concurrency; n++) admit(evidence, 'capped', `${n % 3}`, at);
    for (let n = 0; n < PACE.rate.max; n++) admit(evidence, 'paced', `${n % 3}`, at);
  }
  run('tick', '0', { hasEffect: true });
  evidence.log.push(
    { event: 'saw', id: 'keyed a#3', uid: 'a#3', count: 1, life, at: 0 },
    { event: 'committed', part: 'a', count: types.length, life, at: 0 },
    { event: 'rolledBack', part: 'b', count: 1, life, at: 0 },
  );
  return evidence;
}

const broken = (evidence: Evidence) => check(evidence).flatMap((v) => (v.violations.length > 0 ? v.guarantee : []));
const message = ({ messages }: Evidence, type: string) => messages.find((row) => row.type === type)!;
const repeat = (type: string) => (evidence: Evidence) => evidence.messages.push({ ...message(evidence, type) });
const lose = (type: string) => (evidence: Evidence) =>
  evidence.messages.splice(evidence.messages.indexOf(message(evidence, type)), 1);
const effect = ({ effects }: Evidence, type: string) => effects.find((row) => row.type === type)!;
const repeatEffect = (type: string) => (evidence: Evidence) => evidence.effects.push(effect(evidence, type));
const strayMessage = (evidence: Evidence) => evidence.messages.push({ ...message(evidence, 'step'), uid: 'b#0' });

const flaws: Record<string, (evidence: Evidence) => unknown> = {
  'A confirmed commit is stored whole': ({ intents }) => intents.shift(),
  'A rollback leaves nothing': strayMessage,
  'Every committed message exists': ({ messages }) => messages.shift(),
  'Only committed messages exist': strayMessage,
  'Only committed messages run': ({ log }) => Object.assign(log[0]!, { uid: 'b#0' }),
  'Every message ends in the right final state': (evidence) => (message(evidence, 'step').state = 'InProgress'),
  'A success was run to its end by its last claim': ({ log }) => log.splice(1, 1),
  'A transactional effect happens exactly once': ({ effects }) => effects.push(effects[0]!),
  'Only the owner of a claim ends it': ({ trespasses }) =>
    trespasses.push({ messageId: 'step a#5', owner: 'worker1.1', trespasser: 'worker2' }),
  'A late worker commits nothing': (evidence) => message(evidence, 'transactional').attempts++,
  'What a transactional handler enqueues exists exactly once': repeat('echo'),
  'Order per key holds': ({ log }) => (log[3]!.at = log[4]!.at + 1),
  'A keyed message runs after all that was merged into it': ({ intents }) => intents.push({ ...intents[3]! }),
  'Each subscriber gets each event exactly once': lose('happened/plain'),
  'A delivery names its event': ({ log }) =>
    Object.assign(
      log.find(({ event }) => event === 'delivered')!,
      { eventId: 'happened c#3' },
    ),
  'The repeats of an idempotency key are one message': ({ intents }) =>
    (intents.find(({ uid }) => uid === 'c#1')!.messageId = 'idempotent c#1'),
  'Each failure has one MessageFailed': repeat(Doomed.failed.name),
  'Each success has one continuation': repeat('continuation'),
  'Each occurrence has one job': ({ schedule }) => (schedule.to += 1000),
  'Each scheduled job has an occurrence of its own': ({ effects }) => effects.push(effects.at(-1)!),
  'Each message of a transactional batch takes effect exactly once': repeatEffect('batched'),
  'No workflow is stranded': (evidence) => (message(evidence, 'saga').state = 'New'),
  "A step's effect happens exactly once": repeatEffect(SAGA_STEPS[0]),
  'Each child is written once, and takes effect once': repeat('saga-child'),
  'A replay is given what the steps first returned': (evidence) => (effect(evidence, SAGA_STEPS[0]).drawn = 8),
  "A throttle's concurrency holds": (evidence) => admit(evidence, 'capped', 'other', 1005),
  "A group's concurrency holds": (evidence) => [1, 2, 3].map((n) => admit(evidence, 'capped', 'other', 5000 + n)),
  "A throttle's rate holds": (evidence) => admit(evidence, 'paced', 'other', 1000 + 2 * PER - 5),
  "A group's rate holds": (evidence) => {
    for (let n = 0; n <= PACE.perGroup.rate.max; n++) admit(evidence, 'paced', 'other', 5000 + n);
  },
};

test('the checker passes a sound run, and each of its checks has a case and a flaw here', () => {
  expect(broken(soundEvidence())).toEqual([]);
  expect(check(soundEvidence()).flatMap(({ guarantee, cases }) => (cases > 0 ? guarantee : []))).toEqual(
    Object.keys(flaws),
  );
});

test.each(Object.entries(flaws))('the checker notices a breach of: %s', (guarantee, flaw) => {
  const evidence = soundEvidence();
  flaw(evidence);

  expect(broken(evidence)).toContain(guarantee);
});

const ONCE_EACH = 'Each subscriber gets each event exactly once';
const ONE_MESSAGE = 'The repeats of an idempotency key are one message';

test.each<[string, string, (evidence: Evidence) => unknown]>([
  ['a missing delivery', ONCE_EACH, lose('happened/transactional')],
  ['a doubled delivery', ONCE_EACH, repeat('happened/plain')],
  ["a subscriber's doubled effect", ONCE_EACH, repeatEffect('happened/transactional')],
  ["a subscriber's missing effect", ONCE_EACH, (evidence) => (effect(evidence, 'happened/transactional').uid = '')],
  [
    'a delivery that overtakes another of its key',
    'Order per key holds',
    ({ log }) => (log.find((line) => line.event === 'start' && line.id === 'happened/plain c#3')!.at = 0),
  ],
  [
    'a repeat that wrote a message',
    ONE_MESSAGE,
    (evidence) => evidence.messages.push({ ...message(evidence, 'idempotent'), uid: 'c#1' }),
  ],
  ['a repeat that had an effect', ONE_MESSAGE, repeatEffect('idempotent')],
  ["a step's doubled enqueue", "A step's effect happens exactly once", repeat('approve')],
  ["a child's doubled effect", 'Each child is written once, and takes effect once', repeatEffect('saga-child')],
])('the checker notices %s', (_, guarantee, flaw) => {
  const evidence = soundEvidence();
  flaw(evidence);

  expect(broken(evidence)).toContain(guarantee);
});

test('a run that lost its claim, as in a freeze, holds no place', () => {
  const evidence = soundEvidence();
  admit(evidence, 'capped', '0', 1005, { isSettled: false });

  expect(broken(evidence)).toEqual([]);
});

test('a breach of a throttle is noticed once, though its lines lie in two periods', () => {
  const evidence = { ...soundEvidence(), log: [] };
  for (const at of [29_997, 29_998, 30_001]) admit(evidence, 'capped', 'a', at);
  const folder = mkdtempSync(path.join(tmpdir(), 'typeorm-outbox-logs-'));
  try {
    evidence.log.forEach(logWriter(folder, 'worker1.1'));

    expect(shelves(folder, 'period')).toEqual([0, 1]);
    expect(judgeThrottles(folder)).toContainEqual({
      guarantee: "A group's concurrency holds",
      cases: 3,
      violations: [expect.stringContaining('made 3 at a time')],
    });
  } finally {
    rmSync(folder, { recursive: true });
  }
});

test.each([
  ['a plateau after a climb', true, (n: number) => Math.min(n, 25) * 100],
  ['a sawtooth', true, (n: number) => 1000 + (n % 10) * 100],
  ['a slow leak', false, (n: number) => 1000 + n * 6],
])('the soak judges %s', (_, isLevel, valueAt) => {
  expect(levelOf([...Array(100).keys()].map(valueAt), 0).isLevel).toBe(isLevel);
});
