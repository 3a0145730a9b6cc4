// The application under test: its messages and its own tables.
import { defineJob, defineMessage } from 'typeorm-outbox';

export const LEASE_MS = 2000;
export const QUERY_TIMEOUT_MS = 3000;
export const POOL_SIZE = 6;

export interface Work {
  /** Names one enqueue. It is never used again, not even when its transaction is tried anew. */
  uid: string;
  failsOnce?: boolean;
  /** Its handler enqueues an Echo. */
  echoes?: boolean;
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
/** Outlasts its lease in every run, so only renewals let it succeed. It is sent before the faults begin. */
export const Slow = defineMessage<Work>('slow', { retry: { ...retry, maxAttempts: 4 } });
export const Step = defineJob<Work>('step');
export const TransactionalStep = defineJob<Work>('transactional-step');
export const Continuation = defineJob<Work>('continuation');
export const Tick = defineJob('tick');

/** `effect` has no unique key: a second write must be seen by the checker, not refused by the database. */
export const TABLES = `
  CREATE TABLE producer (name text PRIMARY KEY, committed integer NOT NULL DEFAULT 0);
  CREATE TABLE intent (uid text PRIMARY KEY, type text NOT NULL, message_id uuid NOT NULL, ordering_key text,
    position integer NOT NULL, echoes boolean NOT NULL);
  CREATE INDEX ON intent (message_id) WHERE type = 'keyed';
  CREATE TABLE effect (position bigserial, type text NOT NULL, uid text NOT NULL, message_id uuid NOT NULL,
    attempt integer NOT NULL)`;

/**
 * Records each claim that is ended by a process other than its owner. Attempt numbers alone would miss some, because a
 * prefetched claim that vanishes is not counted. A worker's `instanceId` starts with its connections' application name.
 */
export const TRESPASS_WATCH = `
  CREATE TABLE trespass (message_id uuid NOT NULL, owner text NOT NULL, trespasser text NOT NULL);
  CREATE FUNCTION record_trespass() RETURNS trigger LANGUAGE plpgsql AS $$
  BEGIN
    IF NEW.token IS NULL THEN
      INSERT INTO public.trespass VALUES (OLD.id, OLD.owner, current_setting('application_name'));
    END IF;
    RETURN NULL;
  END $$;
  CREATE TRIGGER watch AFTER DELETE OR UPDATE OF token ON outbox.pending FOR EACH ROW
    WHEN (split_part(OLD.owner, '.', 1) <> current_setting('application_name')) EXECUTE FUNCTION record_trespass()`;

/** What the run tells a child process. */
export type Order =
  /** Send yourself this signal inside your next transaction or handler. */
  | { type: 'aim'; signal: 'SIGKILL' | 'SIGSTOP' | undefined }
  /** Take your time over this message, so that the worker that froze in it finds it unfinished. */
  | { type: 'linger'; id: string }
  | { type: 'exhaustPool'; millis: number }
  | { type: 'produceUpTo'; count: number };

/** What a child process tells the run, with the id of the message if it is about one. */
export type Notice = 'ready' | 'freezing' | 'lingering' | 'poolFreed';

export interface ChildSettings {
  name: string;
  /** Unique for each start of a process. */
  life: string;
  instanceId: string;
  url: string;
  seed: number;
  logFile: string;
  prefetch: number;
}

/** One line of a child's own log. */
export type LogEntry = { at: number } & (
  | { event: 'start' | 'end' | 'threw'; id: string; uid: string; attempt: number }
  /** How many keyed enqueues the handler could see that were merged into its message. */
  | { event: 'saw'; id: string; count: number }
  | { event: 'committed' | 'rolledBack'; part: string; count: number }
);

/** Milliseconds on a clock that all processes of the machine share. */
export const clock = (): number => Number(process.hrtime.bigint() / 1000n) / 1000;
