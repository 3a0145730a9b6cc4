import fc from 'fast-check';
import { defineMessage, handler, NonRetryableError } from 'typeorm-outbox';
import type { CancelResult, HandlerContext, IMessageQueue, Message } from 'typeorm-outbox';
import { until, useHarness } from '../support/harness';

const t = useHarness();
const MAX_ATTEMPTS = 3;

/** What each run of a message does. A run beyond the script's end succeeds. */
type Script = ('fail' | 'snooze' | 'fatal')[];
const retry = { maxAttempts: MAX_ATTEMPTS, baseDelay: 0 };
const types = {
  plain: defineMessage<Script>('plain', { retry }),
  transactional: defineMessage<Script>('transactional', { retry }),
  blocking: defineMessage<Script>('blocking', { retry, blockKeyOnFailure: true }),
};

const script = fc.array(fc.constantFrom<Script[number]>('fail', 'fail', 'snooze', 'fatal'), { maxLength: 3 });
const ordered = fc.record({ payload: script, orderingKey: fc.constantFrom('a', 'b', 'c'), priority: fc.nat(2) });
const keyed = fc.record({
  payload: fc.constant<Script>([]),
  key: fc.constantFrom('x', 'y'),
  onConflict: fc.constantFrom('ignore', 'replace'),
});
const commits = fc.constantFrom(true, true, true, false);
const enqueue = fc.record({
  type: fc.constantFrom('plain', 'transactional', 'blocking'),
  items: fc.array(fc.oneof(ordered, ordered, ordered, keyed, fc.record({ payload: script })), {
    minLength: 1,
    maxLength: 4,
  }),
  commits,
});
const cancel = fc.record({ fromNewest: fc.nat(8), commits });
/** Three callers, who each make a series of transactions. */
const callers = fc.array(fc.array(fc.oneof(enqueue, enqueue, cancel), { minLength: 8, maxLength: 14 }), {
  minLength: 3,
  maxLength: 3,
});
type Action = (typeof callers extends fc.Arbitrary<infer T> ? T : never)[number][number];

/** One committed enqueue. Times are ticks of a counter. */
interface Written {
  id: string;
  script: Script;
  orderingKey?: string;
  blocks: boolean;
  index: number;
  began: number;
  committing: number;
  committed: number;
}

/** The model: how a message that nobody cancels ends, and after how many runs. */
function fate(steps: Script) {
  let attempts = 0;
  for (const [index, step] of steps.entries()) {
    if (step !== 'snooze') attempts++;
    if (step === 'fatal' || attempts === MAX_ATTEMPTS) return { state: 'Failed', runs: index + 1 };
  }
  return { state: 'Succeeded', runs: steps.length + 1 };
}

class History {
  clock = 0;
  readonly written: Written[] = [];
  readonly runs = new Map<string, { start: number; end: number }[]>();
  readonly cancels: { id: string; at: number; result: CancelResult }[] = [];
  private readonly web = t.host();

  readonly handle = async ({ id, payload }: Message<Script>, context: HandlerContext) => {
    const run = { start: ++this.clock, end: Infinity };
    const earlier = this.runs.get(id) ?? [];
    this.runs.set(id, [...earlier, run]);
    await context.manager.query('SELECT 1');
    run.end = ++this.clock;
    const step = payload[earlier.length];
    if (step === 'snooze') context.snooze(1);
    if (step) throw step === 'fatal' ? new NonRetryableError() : new Error();
  };

  async act(action: Action) {
    if ('fromNewest' in action) {
      const target = this.written.at(-1 - action.fromNewest);
      if (target) await this.cancel(target.id, action.commits);
      return;
    }
    const { value: ids, ...times } = await this.transact(action.commits, (queue) =>
      queue.enqueueMany(types[action.type], action.items),
    );
    if (!action.commits) return;
    for (const [index, { payload, ...options }] of action.items.entries()) {
      const blocks = action.type === 'blocking' && 'orderingKey' in options && fate(payload).state === 'Failed';
      this.written.push({ id: ids[index]!, script: payload, index, blocks, ...options, ...times });
    }
  }

  async cancel(id: string, shouldCommit: boolean) {
    const { value: result, began: at } = await this.transact(shouldCommit, (queue) => queue.cancel(id));
    if (shouldCommit) this.cancels.push({ id, at, result });
  }

  private async transact<T>(shouldCommit: boolean, work: (queue: IMessageQueue) => Promise<T>) {
    const runner = t.dataSource.createQueryRunner();
    try {
      await runner.startTransaction();
      const began = ++this.clock;
      const value = await work(this.web.queue(runner));
      await runner.query('SELECT 1');
      const committing = ++this.clock;
      await (shouldCommit ? runner.commitTransaction() : runner.rollbackTransaction());
      return { value, began, committing, committed: ++this.clock };
    } finally {
      await runner.release();
    }
  }
}

async function checkOutcomes({ written, runs, cancels }: History) {
  const ids = new Set(written.map(({ id }) => id));
  expect([...runs.keys()].filter((id) => !ids.has(id))).toEqual([]);
  for (const { id, script: steps, committing } of written) {
    const ownRuns = runs.get(id) ?? [];
    const results = cancels.filter((entry) => entry.id === id).map(({ result }) => result);
    const actual = { state: (await t.get(id))!.state, runs: ownRuns.length };
    const mayBeCancelled = results.includes('requested') && actual.state === 'Cancelled';
    const isCancelled = results.includes('cancelled') || mayBeCancelled;

    expect(actual).toEqual(
      isCancelled ? { state: 'Cancelled', runs: Math.min(actual.runs, fate(steps).runs) } : fate(steps),
    );
    // Also for an enqueue that was merged into an earlier message.
    expect(ownRuns.filter(({ start }) => start < committing)).toEqual([]);
  }
}

function checkOrder({ written, runs, cancels }: History) {
  const spans = written.flatMap((message) => {
    const own = runs.get(message.id);
    if (!own || !message.orderingKey) return [];
    const asked = cancels.filter(({ id }) => id === message.id).map(({ at }) => at);
    const end = Math.max(own.at(-1)!.end, message.blocks ? Math.min(...asked) : 0);
    return { ...message, start: own[0]!.start, end };
  });
  for (const a of spans) {
    for (const b of spans.filter((other) => other !== a && other.orderingKey === a.orderingKey)) {
      const goesFirst = a.committed < b.began || (a.began === b.began && a.index < b.index) || a.start < b.start;
      expect(goesFirst && a.end > b.start ? { first: a, second: b } : undefined).toBeUndefined();
    }
  }
}

test('random enqueues, rollbacks, failures and cancels keep order and exclusion, and strand nothing', async () => {
  let history: History;
  const handlers = Object.entries(types).map(([name, type]) =>
    handler(type, (message, context) => history.handle(message, context), { transactional: name === 'transactional' }),
  );
  const dataSource = await t.connect();
  for (const prefetch of [0, 0, 10]) {
    await t.worker(handlers, { dataSource, consumers: { default: { maxConcurrentHandlers: 3, prefetch } } });
  }

  const property = fc.asyncProperty(callers, async (series) => {
    history = new History();
    await Promise.all(
      series.map(async (actions) => {
        for (const action of actions) await history.act(action);
      }),
    );
    await until(async () => {
      const isEmpty = (await t.count('pending')) === 0;
      // Plays the operator, who frees each blocked key.
      const heads = await t.dataSource.query(`SELECT id FROM ${t.table('outcome')} WHERE blocks_key IS NOT NULL`);
      for (const { id } of heads) await history.cancel(id.toLowerCase(), true);
      return isEmpty;
    }, 'every message to finish');

    await checkOutcomes(history);
    checkOrder(history);
  });

  // The interleaving is not replayable, so shrinking would only lose the failure.
  const { MODEL_SEED = 20270131, MODEL_RUNS = 6 } = process.env;
  await fc.assert(property, { seed: Number(MODEL_SEED), numRuns: Number(MODEL_RUNS), endOnFailure: true });
}, 300_000);
