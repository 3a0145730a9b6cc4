// The guarantees of workflows.
import { Approve, CHILDREN, Saga, SAGA_STEPS, SagaChild } from './contracts';
import { index, type Evidence } from './evidence';
import { once, verdict, type Verdict } from './verdict';

export function checkWorkflows({ messages, effects }: Evidence): Verdict[] {
  const rowsOf = index(messages, ({ type, uid }) => `${type} ${uid}`);
  const effectsOf = index(effects, ({ type, uid }) => `${type} ${uid}`);
  const sagas = messages.filter(({ type }) => type === Saga.name);
  const finished = sagas.filter(({ state }) => state === 'Succeeded');

  return [
    verdict('No workflow is stranded', sagas, ({ id, state }) => {
      return (state === 'New' || state === 'InProgress') && `${id} is still ${state}`;
    }),
    verdict("A step's effect happens exactly once", finished, ({ uid }) => {
      const problems = SAGA_STEPS.map((step) => once(`effects of ${step} ${uid}`, effectsOf(`${step} ${uid}`)));
      return problems.find(Boolean) || once(`rows of ${Approve.name} ${uid}`, rowsOf(`${Approve.name} ${uid}`));
    }),
    verdict('Each child is written once, and takes effect once', finished, ({ uid }) => {
      const name = `${SagaChild.name} ${uid}`;
      const children = rowsOf(name);
      if (children.length !== CHILDREN) return `${uid} has ${children.length} children instead of ${CHILDREN}`;
      const ofChild = index(effectsOf(name), ({ messageId }) => messageId);
      return children.map(({ id }) => once(`effects of ${SagaChild.name} ${id}`, ofChild(id))).find(Boolean);
    }),
    verdict('A replay is given what the steps first returned', finished, ({ id, uid, result }) => {
      const written = [...SAGA_STEPS, SagaChild.name].flatMap((type) => effectsOf(`${type} ${uid}`));
      const numbers = new Set([...written.map(({ drawn }) => drawn), ...[result].flat()]);
      return numbers.size !== 1 && `${id} drew one number, and went on with ${[...numbers].join(', ')}`;
    }),
  ];
}
