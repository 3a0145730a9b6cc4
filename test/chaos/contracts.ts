// The application under test, and what its processes tell each other. The last release runs it too, so it can use
// nothing newer.
import type { DataSource, DataSourceOptions } from 'typeorm';
import { defineEvent, defineJob, defineMessage, defineSignal, defineThrottle, defineWorkflow } from 'typeorm-outbox';
import { z } from 'zod';

export const LEASE_MS = 2000;
export const QUERY_TIMEOUT_MS = 3000;
export const POOL_SIZE = 6;

export interface Work {
  /** Names one enqueue, as `epoch:part#number`. It is never used again, not even when its transaction is tried anew. */
  uid: string;
  failsOnce?: boolean;
  /** Its handler enqueues an Echo. */
  echoes?: boolean;
  /** The group that a throttled message was sent in. */
  group?: string;
}

/** More attempts than faults can use up, so that a healthy message has to succeed. */
export const retry = { maxAttempts: 50, baseDelay: 20, maxDelay: 200 };
export const DOOMED_ATTEMPTS = 3;

export const Plain = defineMessage<Work>('plain');
export const Transactional = defineMessage<Work>('transactional');
export const Echo = defineMessage<Work>('echo');
export const Ordered = defineMessage<Work>('ordered');
export const OrderedTransactional = defineMessage<Work>('ordered-transactional');
export const Keyed = defineMessage<Work>('keyed');
export const Doomed = defineMessage<Work>('doomed', { retry: { ...retry, maxAttempts: DOOMED_ATTEMPTS } });
/** Outlasts its lease in every run, so only renewals let it succeed. It is sent while no fault is under way. */
export const Slow = defineMessage<Work>('slow', { retry: { ...retry, maxAttempts: 4 } });
export const Step = defineJob<Work>('step');
export const TransactionalStep = defineJob<Work>('transactional-step');
export const Continuation = defineJob<Work>('continuation');
export const Tick = defineJob('tick');
/** Only the named worker handles it, so its success shows that this worker can claim, retry and commit. */
export const probeOf = (worker: string) => defineMessage(`probe-${worker}`, { retry });

/** Sent with an idempotency key, which the producers use again and again. */
export const Idempotent = defineMessage<Work>('idempotent');
/** Some of these events have an ordering key, and some an idempotency key. */
export const Happened = defineEvent<Work>('happened');
export const PlainSubscriber = Happened.subscription('plain');
export const TransactionalSubscriber = Happened.subscription('transactional');
export const SUBSCRIPTIONS = [PlainSubscriber, TransactionalSubscriber];
/** Handled in transactional batches. Some have an ordering key. */
export const Batched = defineMessage<Work>('batched');

/** Two throttles, since with all four limits in one, the tightest would keep the others from being reached. */
export const CAP = { concurrency: 5, perGroup: { concurrency: 2 } };
export const PACE = { rate: { max: 16, per: 200 }, perGroup: { rate: { max: 6, per: 200 } } };
export const GROUPS = ['a', 'a', 'a', 'b', 'c', 'd'];
export const Capped = defineMessage<Work>('capped', { throttle: defineThrottle('cap', CAP) });
export const Paced = defineMessage<Work>('paced', { throttle: defineThrottle('pace', PACE) });

/** A workflow with every kind of step. Its result is the number that it drew, as each later step has handed it on. */
export const Saga = defineWorkflow('saga', { schema: z.custom<Work>(), result: z.array(z.number()) });
export const SAGA_STEPS = ['saga reserve', 'saga apply'] as const;
export const CHILDREN = 3;
export const SagaChild = defineJob('saga-child', { schema: z.custom<Work & { drawn: number }>(), result: z.number() });
/** Enqueued by a step. Its handler sends the signal, which so comes before, while or after the workflow goes to wait. */
export const Approve = defineMessage<Work & { drawn: number; workflowId: string }>('approve');
export const Approved = defineSignal<number>('approved');

/** MySQL forgets its logins when it crashes, and then wants TLS or its public key. The server is the run's own. */
export function optionsOf(url: string): DataSourceOptions {
  const type = /^(mysql|mariadb):/.exec(url)?.[1] as 'mysql' | undefined;
  return type
    ? { type, url, timezone: 'Z', bigNumberStrings: false, extra: { allowPublicKeyRetrieval: true } }
    : { type: 'postgres', url };
}

/** Takes a statement whose parameters are `$1`, `$2` and so on, each once and in order. */
export function portable({ options }: DataSource, sql: string): string {
  return options.type === 'postgres' ? sql : sql.replace(/\$\d+/g, '?');
}

/** Moments that chance would seldom strike. Just after a transaction, a record that was not part of it is yet to follow. */
export type Target = 'step' | 'batch' | 'throttled' | 'after a step' | 'after a batch' | 'after a handler';

/** What the run tells a child process. */
export type Order =
  /** Send yourself this signal inside your next transaction or handler: that of the target, if one comes soon. */
  | { type: 'aim'; signal: 'SIGKILL' | 'SIGSTOP' | undefined; target?: Target }
  /** Take your time over this message, so that the worker that froze in it finds it unfinished. */
  | { type: 'linger'; id: string }
  | { type: 'exhaustPool'; millis: number }
  | { type: 'produceUpTo'; count: number }
  | { type: 'gauge' };

/** What a child process tells the run, with the id of the message or the reading if it is about one. */
export type Notice = 'ready' | 'freezing' | 'lingering' | 'poolFreed' | 'gauged';

export interface ChildSettings {
  name: string;
  /** Unique for each start of a process. */
  life: string;
  instanceId: string;
  url: string;
  seed: number;
  folder: string;
  prefetch: number;
  /** How many of a producer's messages make an epoch. No key is used in two, so each can be checked by itself. */
  epochSize: number;
  /** In a soak, how long history and idempotency keys are kept. */
  keepForMs?: number;
}

/** One line of a child's own log. */
export type LogEntry = { at: number } & (
  | { event: 'start' | 'end' | 'threw'; id: string; uid: string; attempt: number }
  /** How many keyed enqueues the handler could see that were merged into its message. */
  | { event: 'saw'; id: string; uid: string; count: number }
  /** The event that a subscriber was told its message is for. */
  | { event: 'delivered'; id: string; uid: string; eventId: string }
  /** A throttled handler has started. */
  | { event: 'admitted'; id: string; type: string; group: string }
  /** A throttled handler is about to return. */
  | { event: 'left'; id: string }
  /** The end of its last run here was accepted, so the claim was this worker's for all of that run. */
  | { event: 'settled'; id: string }
  | { event: 'committed' | 'rolledBack'; part: string; count: number }
);

/** Milliseconds on a clock that all processes of the machine share. */
export const clock = (): number => Number(process.hrtime.bigint() / 1000n) / 1000;
