// The guarantees, each as a search of the evidence for what would break it.
import * as contracts from './contracts';
import { index, linesOf, type Evidence } from './evidence';
import { once, verdict, type Verdict } from './verdict';
import { checkWorkflows } from './workflow-checks';

const { Doomed, Keyed, Echo, Continuation, Tick, Step, TransactionalStep, OrderedTransactional } = contracts;
const { Happened, Idempotent, SUBSCRIPTIONS, TransactionalSubscriber } = contracts;
const TRANSACTIONAL = [contracts.Transactional, OrderedTransactional, TransactionalStep].map(({ name }) => name);
const STEPS = [Step.name, TransactionalStep.name];
/** These log no runs. */
const UNLOGGED = [Doomed.failed.name, Happened.name, contracts.Saga.name];
/** The attempt that these write is not that of the message which they name. */
const OF_OTHER_ATTEMPTS = [Doomed.failed.name, ...contracts.SAGA_STEPS];

export function check(evidence: Evidence): Verdict[] {
  const { intents, effects, messages, schedule } = evidence;
  const starts = linesOf(evidence, 'start');
  const startsOf = index(starts, ({ id }) => id);
  const endsOf = index(linesOf(evidence, 'end'), ({ id }) => id);
  const messageOf = new Map(messages.map((message) => [message.id, message]));
  const intentOf = new Map(intents.map((intent) => [intent.uid, intent]));
  const intentsOfMessage = index(intents, ({ messageId }) => messageId);
  const intentsOfPart = index(intents, ({ uid }) => uid.split('#')[0]);
  const messagesOfPart = index(messages, ({ uid }) => uid?.split('#')[0]);
  const effectsOf = index(effects, ({ type, uid }) => `${type} ${uid}`);
  const causedBy = index(messages, ({ type, uid }) => `${type} ${uid}`);
  const trespassesOf = index(evidence.trespasses, ({ messageId }) => messageId);
  const ofType = (...types: string[]) => intents.filter(({ type }) => types.includes(type));
  const isTick = (id: string) => messageOf.get(id)?.type === Tick.name;

  const keys = [...index(intents, ({ orderingKey }) => orderingKey).groups].filter(([key]) => key !== null);
  // The events of a key are one sequence for each subscriber.
  const sequences = keys.flatMap(([, group]) =>
    group[0]!.type === Happened.name
      ? SUBSCRIPTIONS.map(({ name }) =>
          group.map((intent) => ({ ...intent, messageId: causedBy(`${name} ${intent.uid}`)[0]?.id ?? '' })),
        )
      : [group],
  );
  const neighbours = sequences.flatMap((group) => group.slice(1).map((later, i) => ({ earlier: group[i]!, later })));
  const effectOrder = new Map(effects.map(({ messageId }, position) => [messageId, position]));
  // The application's own record says what was published. A repeat was answered with the id of the first.
  const published = [...index(ofType(Happened.name), ({ messageId }) => messageId).groups];
  const deliveries = published.flatMap(([eventId, sent]) => SUBSCRIPTIONS.map(({ name }) => ({ eventId, sent, name })));
  const idempotent = index(
    intents.filter(({ idempotencyKey }) => idempotencyKey !== null),
    ({ type, idempotencyKey }) => `${type} ${idempotencyKey}`,
  );
  const ticks = messages.filter(({ type }) => type === Tick.name);
  const occurrences = Array.from({ length: (schedule.to - schedule.from) / 1000 }, (_, i) => schedule.from + i * 1000);

  return [
    verdict('A confirmed commit is stored whole', linesOf(evidence, 'committed'), ({ part, count }) => {
      return intentsOfPart(part).length !== count && `${part} has ${intentsOfPart(part).length} of ${count} rows`;
    }),
    verdict('A rollback leaves nothing', linesOf(evidence, 'rolledBack'), ({ part }) => {
      return intentsOfPart(part).length + messagesOfPart(part).length > 0 && `${part} left a row or a message`;
    }),
    verdict('Every committed message exists', intents, ({ uid, type, messageId }) => {
      return messageOf.get(messageId)?.type !== type && `${type} ${uid} is lost`;
    }),
    verdict('Only committed messages exist', messages, ({ id, type, uid }) => {
      return type !== Tick.name && !intentOf.has(uid!) && `${type} ${id} comes from ${uid}, which did not commit`;
    }),
    verdict('Only committed messages run', starts, ({ id, uid }) => {
      return !isTick(id) && !(intentOf.has(uid) && messageOf.has(id)) && `${id} ran for ${uid}, which did not commit`;
    }),
    verdict('Every message ends in the right final state', messages, ({ id, type, state, attempts }) => {
      const isRight =
        type === Doomed.name ? state === 'Failed' && attempts === contracts.DOOMED_ATTEMPTS : state === 'Succeeded';
      return !isRight && `${type} ${id} is ${state} after ${attempts} attempts`;
    }),
    verdict(
      'A success was run to its end by its last claim',
      messages.filter(({ state, type }) => state === 'Succeeded' && !UNLOGGED.includes(type)),
      ({ id, type, attempts }) =>
        !endsOf(id).some(({ attempt }) => attempt === attempts) && `${type} ${id} has no finished run ${attempts}`,
    ),
    verdict('A transactional effect happens exactly once', ofType(...TRANSACTIONAL), ({ type, uid }) => {
      return once(`effects of ${type} ${uid}`, effectsOf(`${type} ${uid}`));
    }),
    verdict('Only the owner of a claim ends it', messages, ({ id, type }) => {
      const [trespass] = trespassesOf(id);
      return trespass && `${trespass.trespasser} settled ${type} ${id}, which ${trespass.owner} had claimed`;
    }),
    verdict(
      'A late worker commits nothing',
      effects.filter(({ type }) => !OF_OTHER_ATTEMPTS.includes(type)),
      ({ type, messageId, attempt }) => {
        const last = messageOf.get(messageId)?.attempts;
        return attempt !== last && `${type} ${messageId} committed in attempt ${attempt}, but the last was ${last}`;
      },
    ),
    verdict(
      'What a transactional handler enqueues exists exactly once',
      intents.filter(({ echoes }) => echoes),
      ({ uid }) => once(`echoes of ${uid}`, causedBy(`${Echo.name} ${uid}`)),
    ),
    verdict('Order per key holds', neighbours, ({ earlier, later }) => {
      // The earlier one may start again on a worker that was frozen. The run that counted must have ended, though.
      const attempts = messageOf.get(earlier.messageId)?.attempts;
      const ended = endsOf(earlier.messageId).find(({ attempt }) => attempt === attempts)?.at ?? Infinity;
      const startedEarly = (startsOf(later.messageId)[0]?.at ?? Infinity) < ended;
      const wroteEarly = effectOrder.get(later.messageId)! < effectOrder.get(earlier.messageId)!;
      return (startedEarly || wroteEarly) && `${later.uid} overtook ${earlier.uid} on ${later.orderingKey}`;
    }),
    verdict('A keyed message runs after all that was merged into it', linesOf(evidence, 'saw'), ({ id, count }) => {
      const merged = intentsOfMessage(id).length;
      return count !== merged && `${Keyed.name} ${id} saw ${count} of ${merged} enqueues`;
    }),
    verdict('Each subscriber gets each event exactly once', deliveries, ({ eventId, sent, name }) => {
      const names = sent.map(({ uid }) => `${name} ${uid}`);
      const what = `${name} for the event ${eventId}`;
      return (
        once(`rows of ${what}`, names.flatMap(causedBy)) ||
        (name === TransactionalSubscriber.name && once(`effects of ${what}`, names.flatMap(effectsOf)))
      );
    }),
    verdict('A delivery names its event', linesOf(evidence, 'delivered'), ({ id, uid, eventId }) => {
      return (
        intentOf.get(uid)?.messageId !== eventId && `${id} names the event ${eventId}, which is not that of ${uid}`
      );
    }),
    verdict('The repeats of an idempotency key are one message', [...idempotent.groups], ([key, repeats]) => {
      const names = repeats.map(({ type, uid }) => `${type} ${uid}`);
      return (
        once(`ids of ${key}`, [...new Set(repeats.map(({ messageId }) => messageId))]) ||
        once(`rows of ${key}`, names.flatMap(causedBy)) ||
        (repeats[0]!.type === Idempotent.name && once(`effects of ${key}`, names.flatMap(effectsOf)))
      );
    }),
    verdict('Each failure has one MessageFailed', ofType(Doomed.name), ({ uid }) => {
      const name = `${Doomed.failed.name} ${uid}`;
      return once(`rows of ${name}`, causedBy(name)) || once(`effects of ${name}`, effectsOf(name));
    }),
    verdict('Each success has one continuation', ofType(...STEPS), ({ uid }) => {
      return once(`continuations of ${uid}`, causedBy(`${Continuation.name} ${uid}`));
    }),
    verdict('Each occurrence has one job', occurrences, (at) => {
      return once(`jobs for ${new Date(at).toISOString()}`, effectsOf(`${Tick.name} ${at}`));
    }),
    verdict('Each scheduled job has an occurrence of its own', ticks, ({ id }) => {
      const at = startsOf(id)[0]?.uid;
      return once(`jobs for the occurrence of ${id}`, effectsOf(`${Tick.name} ${at}`));
    }),
    verdict(
      'Each message of a transactional batch takes effect exactly once',
      ofType(contracts.Batched.name),
      ({ type, uid }) => {
        return once(`effects of ${type} ${uid}`, effectsOf(`${type} ${uid}`));
      },
    ),
    ...checkWorkflows(evidence),
  ];
}
