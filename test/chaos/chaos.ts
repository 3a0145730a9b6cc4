import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { count } from './command-line';
import { portable, Slow, Tick } from './contracts';
import { DATABASES } from './databases';
import { nextOccurrence } from './evidence';
import type { Fault } from './faults';
import type { Figures } from './figures';
import { judge } from './judge';
import { planRun, type Act, type Plan } from './plan';
import { PRODUCERS, setStage, type Stage } from './stage';
import type { Verdict } from './verdict';

const FAULT_GAP_MS = 250;
const MAX_OPEN_FAULTS = 4;
/** Faults wait for the work to catch up, so that they are spread over all of it on a machine of any speed. */
const MAX_LAG = 4000;
/** The run gives up when no message has finished for this long. */
const STALL_MS = 60_000;
const SLOW_MESSAGES = 3;
/** The checker holds one epoch at a time. A short run has smaller ones, so that it has several. */
const LARGEST_EPOCH = 20_000;
const PROGRESS_MS = 30_000;

export interface ChaosOptions {
  database: keyof typeof DATABASES;
  seed: number;
  messages: number;
  faults: number;
  onProgress?(line: string): void;
}

export interface ChaosResult extends Figures {
  seed: number;
  seconds: number;
  /** How many of each kind struck. */
  faults: Map<string, number>;
  verdicts: Verdict[];
  /** Where the logs of a failed run were kept. */
  folder?: string;
}

interface Progress {
  committed: number;
  pending: number;
  slow: number;
}

class Run {
  readonly struck = new Map<string, number>();
  private allowed = 0;
  private reportedAt = performance.now();

  constructor(
    private readonly stage: Stage,
    private readonly options: ChaosOptions,
    private readonly signal: AbortSignal,
  ) {}

  async perform({ upgrade, main }: Plan): Promise<void> {
    const { messages } = this.options;
    await this.strikeAll(upgrade);
    await this.sendSlowMessages();
    await this.until('the slow messages', ({ slow }) => slow === 0);
    await this.strikeAll(main);
    this.produceUpTo(messages);
    await this.until('the producers', ({ committed }) => committed === messages - SLOW_MESSAGES);
    await this.stage.messaging.jobs('autocommit').disableRecurring(Tick.name);
    await this.until('the last messages', ({ pending }) => pending === 0);
    await Promise.all(this.stage.workers.map((worker) => worker.end('SIGTERM')));
  }

  private sendSlowMessages(): Promise<void> {
    const { dataSource, messaging } = this.stage;
    return dataSource.transaction(async (tx) => {
      for (let number = 0; number < SLOW_MESSAGES; number++) {
        const uid = `slow#${number}`;
        const id = await messaging.queue(tx).enqueue(Slow, { uid }, { entityId: uid });
        await tx.query(portable(dataSource, 'INSERT INTO intent VALUES ($1, $2, $3, NULL, 0, false, NULL)'), [
          uid,
          Slow.name,
          id,
        ]);
      }
    });
  }

  private async strikeAll(act: Act): Promise<void> {
    const turns = new Map<Fault['victim'], Promise<void>>();
    const open = new Set<Promise<void>>();
    const failures: unknown[] = [];
    const share = (this.options.messages * act.share) / act.faults.length;
    for (const fault of act.faults) {
      while (open.size >= (fault.isAlone ? 1 : MAX_OPEN_FAULTS)) await Promise.race(open);
      if (failures.length > 0) break;
      await this.until('the backlog', ({ committed, pending }) => this.allowed - committed + pending < MAX_LAG + share);
      const turn: Promise<void> = Promise.resolve(turns.get(fault.victim))
        .then(() => {
          const striking = this.strike(fault);
          this.produceUpTo(Math.round((this.allowed += share)));
          return striking;
        })
        .catch((error) => void failures.push(error))
        .finally(() => open.delete(turn));
      turns.set(fault.victim, turn);
      open.add(turn);
      await (fault.isAlone ? turn : sleep(FAULT_GAP_MS));
    }
    await Promise.all(open);
    if (failures.length > 0) throw failures[0];
  }

  /** A fault that finds nothing to strike, as while the database is down, tries again. One that never does is not counted. */
  private async strike({ name, strike }: Fault): Promise<void> {
    for (let tries = 0; tries < 3 && !this.signal.aborted; tries++) {
      if ((await strike()) !== false) return void this.struck.set(name, (this.struck.get(name) ?? 0) + 1);
      await sleep(500);
    }
  }

  private produceUpTo(total: number): void {
    const { producers } = this.stage;
    producers.forEach((producer, i) =>
      producer.send({ type: 'produceUpTo', count: Math.floor((total - SLOW_MESSAGES + i) / producers.length) }),
    );
  }

  private report({ committed, pending }: Progress): void {
    if (performance.now() - this.reportedAt < PROGRESS_MS) return;
    this.reportedAt = performance.now();
    const faults = [...this.struck.values()].reduce((sum, struck) => sum + struck, 0);
    this.options.onProgress?.(`${count(committed)} committed, ${count(pending)} unfinished, ${count(faults)} faults`);
  }

  private async until(what: string, isReached: (progress: Progress) => boolean): Promise<void> {
    const { direct, database } = this.stage;
    const sql = `SELECT (SELECT sum(committed) FROM producer) AS committed, count(*) AS pending,
      count(CASE WHEN type = $1 THEN 1 END) AS slow FROM ${database.table('pending')}`;
    let best = -Infinity;
    for (let movedAt = performance.now(); performance.now() - movedAt < STALL_MS; await sleep(100)) {
      this.signal.throwIfAborted();
      const [row] = await direct(sql, [Slow.name]).catch(() => []);
      if (!row) continue;
      const progress = { committed: Number(row.committed), pending: Number(row.pending), slow: Number(row.slow) };
      this.report(progress);
      if (isReached(progress)) return;
      // It cannot grow for ever, so the run ends even if messages go round in circles.
      const score = 2 * progress.committed - progress.pending;
      if (score > best) [best, movedAt] = [score, performance.now()];
    }
    throw new Error(`Nothing moved for ${STALL_MS / 1000} s while waiting for ${what}.`);
  }
}

/** Runs producers and workers against a server of its own while things break, and checks what they leave behind. */
export async function runChaos(options: ChaosOptions): Promise<ChaosResult> {
  const { seed, messages, faults, onProgress } = options;
  const database = DATABASES[options.database];
  const startedAt = performance.now();
  const folder = mkdtempSync(path.join(tmpdir(), 'typeorm-outbox-chaos-'));
  const cleanups: (() => Promise<unknown>)[] = [];
  const ended = new AbortController();
  const violations: string[] = [];
  const onViolation = (text: string): void => {
    violations.push(text);
    ended.abort(new Error('The run was cut short.'));
  };
  try {
    const stage = await setStage({
      database,
      beginsWithRelease: true,
      epochSize: Math.min(LARGEST_EPOCH, messages / 2) / PRODUCERS,
      seed,
      folder,
      onViolation,
      onCleanup: (cleanup) => cleanups.unshift(cleanup),
    });
    const firstOccurrence = await nextOccurrence(stage);
    const run = new Run(stage, options, ended.signal);
    const plan = planRun(stage, seed, faults);
    await run.perform(plan).catch((error: Error) => onViolation(error.message));
    const children = [...stage.workers, ...stage.producers];
    await Promise.all(children.map((child) => child.dismiss()));

    const judged = await judge(stage, folder, firstOccurrence, onProgress);
    const cases = children.reduce((sum, { lives }) => sum + lives, 0);
    const verdicts = [
      ...judged.verdicts,
      ...plan.verdicts,
      { guarantee: 'No process hangs, or ends but by our signal', cases, violations },
    ];
    const hasPassed = verdicts.every((verdict) => verdict.violations.length === 0);
    if (hasPassed) rmSync(folder, { recursive: true });
    const seconds = (performance.now() - startedAt) / 1000;
    return { ...judged, seed, seconds, faults: run.struck, verdicts, ...(!hasPassed && { folder }) };
  } finally {
    for (const cleanup of cleanups) await cleanup();
  }
}
