// The limits of throttles, judged by the handlers' own logs alone.
import { CAP, Capped, PACE, Paced } from './contracts';
import { index, linesOf } from './evidence';
import type { Log, Logged } from './logs';
import { verdict, type Verdict } from './verdict';

/** The database's clock and that of the logs may drift apart by this much within one period. */
const DRIFT_MS = 1;

type Start = Logged<'admitted'>;
type Run = Start & { endedAt: number };
type IsJudged = (start: Start) => boolean;

/** The starts that `isJudged` turns down only serve to judge the others. */
export function checkThrottles(log: Log, isJudged: IsJudged = () => true): Verdict[] {
  const runs = runsOfLiveClaims(log).filter(({ type }) => type === Capped.name);
  const starts = linesOf({ log }, 'admitted').filter(({ type }) => type === Paced.name);
  const byGroup = <T extends Start>(all: T[]): T[][] => [...index(all, ({ group }) => group).groups.values()];
  return [
    concurrency("A throttle's concurrency holds", [runs], CAP.concurrency, isJudged),
    concurrency("A group's concurrency holds", byGroup(runs), CAP.perGroup.concurrency, isJudged),
    rate("A throttle's rate holds", [starts], PACE.rate, isJudged),
    rate("A group's rate holds", byGroup(starts), PACE.perGroup.rate, isJudged),
  ];
}

/** A worker that has lost its claim may go on beside its successor, so only runs whose end was accepted count. */
function runsOfLiveClaims(log: Log): Run[] {
  const latest = new Map<string, Start & { endedAt?: number }>();
  const runs: Run[] = [];
  for (const line of log) {
    const key = 'id' in line ? `${line.life} ${line.id}` : '';
    const run = latest.get(key);
    if (line.event === 'admitted') latest.set(key, { ...line });
    else if (line.event === 'left' && run) run.endedAt ??= line.at;
    else if (line.event === 'settled' && run?.endedAt && latest.delete(key)) runs.push(run as Run);
  }
  return runs.sort((a, b) => a.at - b.at);
}

function concurrency(guarantee: string, sets: Run[][], most: number, isJudged: IsJudged): Verdict {
  const cases = sets.flatMap((runs) => {
    let open: Run[] = [];
    return runs.map((run) => {
      open = [...open.filter(({ endedAt }) => endedAt > run.at), run];
      return { run, count: open.length };
    });
  });
  return verdict(
    guarantee,
    cases.filter(({ run }) => isJudged(run)),
    ({ run, count }) => {
      return count > most && `${run.id} of group ${run.group} made ${count} at a time, over ${most}`;
    },
  );
}

/** Every start counts, whatever became of its claim. */
function rate(guarantee: string, sets: Start[][], { max, per }: typeof PACE.rate, isJudged: IsJudged): Verdict {
  const cases = sets.flatMap((starts) =>
    starts.map((start, i) => ({ start, span: start.at - (starts[i - max]?.at ?? -Infinity) })),
  );
  return verdict(
    guarantee,
    cases.filter(({ start }) => isJudged(start)),
    ({ start, span }) => {
      return (
        span < per - DRIFT_MS && `${start.id} of group ${start.group} made ${max + 1} starts in ${Math.round(span)} ms`
      );
    },
  );
}
