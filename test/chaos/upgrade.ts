// An upgrade from the last release: the migration under traffic, a rolling deploy, its rollback, and the deploy again.
import type { Build, Child } from './child';
import type { Fault } from './faults';
import { eventually, probe } from './probes';
import type { Stage } from './stage';
import type { Verdict } from './verdict';

export function planUpgrade(stage: Stage): { steps: Fault[]; verdict: Verdict } {
  const { workers, producers, messaging, direct } = stage;
  const verdict = {
    guarantee: 'Workers work after each step of an upgrade and its rollback',
    cases: 0,
    violations: [],
  };

  /** The first of them waits for all earlier steps. */
  const deploy = (name: string, children: Child[], build: Build): Fault[] =>
    children.map((child, number) => ({
      name: `upgrade: ${name}`,
      victim: child,
      isAlone: number === 0,
      async strike() {
        const isWorker = workers.includes(child);
        await child.end(isWorker ? 'SIGTERM' : 'SIGKILL');
        child.build = build;
        await child.start(true);
        if (isWorker) await probe(stage, [child], verdict, `the step '${name}'`);
      },
    }));

  const hasCommitted = async () => (await direct('SELECT name FROM producer WHERE committed > 0')).length > 0;

  const migrate: Fault = {
    name: 'upgrade: migration',
    victim: 'schema',
    async strike() {
      await eventually(hasCommitted);
      // Another fault may break it off or stand in its way, and then it is run again.
      if (!(await eventually(() => messaging.migrate().then(() => true)))) await messaging.migrate();
      await probe(stage, workers, verdict, 'the migration');
    },
  };

  const children = [...workers, ...producers];
  const steps = [
    migrate,
    ...deploy('deploy', children, 'today'),
    ...deploy('rollback', children, 'release'),
    // In the other order, so that each release's workers also get the messages of the other's producers.
    ...deploy('second deploy', children.toReversed(), 'today'),
  ];
  return { steps, verdict };
}
