import { check } from '../chaos/checks';
import { Doomed } from '../chaos/contracts';
import type { Evidence } from '../chaos/evidence';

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
  const run = (type: string, uid: string, { state = 'Succeeded', attempts = 1, hasEffect = false } = {}) => {
    const id = `${type} ${uid}`;
    evidence.messages.push({ id, type, uid, state, attempts });
    for (const event of ['start', 'end'] as const) {
      evidence.log.push({ event, id, uid, attempt: attempts, life, at: evidence.log.length });
    }
    if (hasEffect) evidence.effects.push({ type, uid, messageId: id, attempt: attempts });
  };
  const types = ['transactional', 'ordered', 'ordered', 'keyed', 'doomed', 'step'];
  types.forEach((type, position) => {
    const uid = `a#${position}`;
    const orderingKey = type === 'ordered' ? 'key' : null;
    evidence.intents.push({ uid, type, messageId: `${type} ${uid}`, position, orderingKey, echoes: position === 0 });
    run(type, uid, type === 'doomed' ? { state: 'Failed', attempts: 3 } : { hasEffect: position === 0 });
  });
  run('echo', 'a#0');
  run(Doomed.failed.name, 'a#4', { hasEffect: true });
  run('continuation', 'a#5');
  run('tick', '0', { hasEffect: true });
  evidence.log.push(
    { event: 'saw', id: 'keyed a#3', count: 1, life, at: 0 },
    { event: 'committed', part: 'a', count: types.length, life, at: 0 },
    { event: 'rolledBack', part: 'b', count: 1, life, at: 0 },
  );
  return evidence;
}

const broken = (evidence: Evidence) => check(evidence).flatMap((v) => (v.violations.length > 0 ? v.guarantee : []));
const message = ({ messages }: Evidence, type: string) => messages.find((row) => row.type === type)!;
const repeat = (type: string) => (evidence: Evidence) => evidence.messages.push({ ...message(evidence, type) });
const strayMessage = (evidence: Evidence) => evidence.messages.push({ ...message(evidence, 'step'), uid: 'b#0' });

const flaws: Record<string, (evidence: Evidence) => unknown> = {
  'A confirmed commit is stored whole': ({ intents }) => intents.pop(),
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
  'Each failure has one MessageFailed': repeat(Doomed.failed.name),
  'Each success has one continuation': repeat('continuation'),
  'Each occurrence has one job': ({ schedule }) => (schedule.to += 1000),
  'Each scheduled job has an occurrence of its own': ({ effects }) => effects.push(effects.at(-1)!),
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
