import type { MessageEnding, MessageEventBase } from '../contracts/events';
import type { FailedAttempt } from '../contracts/handler';
import type { Attempt } from '../handlers/attempt';
import { damagedMessage } from '../handlers/read-message';
import type { Settlement, SettleResult } from '../storage/records';
import { describeError, errorClass } from '../support/describe-error';
import { inScope } from '../support/scope';
import type { Claim } from './claim';
import type { Runtime } from './runtime';
import type { Decided } from './settlement';

// Only an error's class is logged. Its text can quote the payload, so that stays in the database and in events$.

/** How one claim ended. */
export interface Ending {
  readonly duration: number;
  readonly settlement: Decided;
  readonly result: SettleResult;
}

function eventBase({ row, stream }: Claim): MessageEventBase {
  return { id: row.id, messageType: row.type, stream, attempt: row.attempts };
}

export function reportStart({ reporter }: Runtime, claim: Claim): void {
  if (reporter.events.observed)
    reporter.events.next({ type: 'started', ...eventBase(claim), recovered: claim.row.recovered });
}

/** Tells `onError` of a failed attempt. With no `attempt`, it was one that vanished with its worker. */
export function reportFailure(
  { settings, reporter }: Runtime,
  { id, row, stream }: Claim,
  attempt: Attempt | undefined,
  error: unknown,
  { state, refund }: Settlement,
): void {
  if (!settings.onError) return;
  const message = attempt?.messageOf(id) ?? damagedMessage(row, stream, row);
  const failed = { message, attempt: row.attempts - Number(refund), willRetry: state === 'New' };
  tellOnError({ settings, reporter }, attempt, error, failed);
}

/** Calls `onError`, if there is one, and does not wait for it. */
export function tellOnError(
  { settings, reporter }: Pick<Runtime, 'settings' | 'reporter'>,
  attempt: Attempt | undefined,
  error: unknown,
  failed: FailedAttempt,
): void {
  const { message } = failed;
  const call = async (): Promise<unknown> => settings.onError?.(error, failed);
  (attempt ? attempt.inScope(message, call) : inScope(message, call)).catch((thrown: unknown) => {
    const line = `onError failed with ${errorClass(thrown)}, for message ${message.id} (${message.type}).`;
    reporter.log('error', 'onError', line);
  });
}

/** Tells of an attempt that is given back because its connection or the server failed. */
export function reportTrouble({ reporter }: Runtime, { id, row }: Claim, thrown: unknown): void {
  const operation = "complete a handler's transaction";
  const line = `Could not ${operation}: the connection or the server failed. Message ${id} (${row.type}) keeps its attempt.`;
  reporter.log('warn', operation, line);
  reporter.events.next({ type: 'error', operation, error: describeError(thrown) });
}

/** Tells the application, and other workers, how a claim ended. */
export function reportEnding({ reporter, announcer }: Runtime, claim: Claim, ended: Ending): void {
  const { settlement, result } = ended;
  if (result !== 'lost') {
    if (settlement.followUp) announcer.announce([settlement.followUp.stream]);
    const freesWork = result === 'New' ? !settlement.delay : claim.row.ordered;
    if (freesWork) announcer.announce([claim.stream]);
  }
  if (result === 'Succeeded' && !reporter.events.observed) return;

  const ending = toEnding(ended);
  const { outcome } = settlement;
  const subject = `Message ${claim.id} (${claim.row.type})`;
  const topic = `${ending.type} ${claim.row.type}`;
  if ('error' in ending && 'error' in outcome) {
    const kind = errorClass(outcome.error);
    const isFinal = ending.type === 'failed';
    const what = isFinal ? 'has failed for good' : `failed attempt ${claim.row.attempts} of ${claim.retry.maxAttempts}`;
    const line = `${subject} ${what} with ${kind}. See: typeorm-outbox show ${claim.id}`;
    reporter.log(isFinal ? 'error' : 'warn', topic, line, `${kind} ${ending.error.message}`);
  } else if (ending.type === 'lost') {
    reporter.log('warn', topic, `${subject} is no longer claimed by this worker, so its result here was dropped.`);
  }
  const base = eventBase(claim);
  const attempt = ending.type === 'failed' && settlement.refund ? base.attempt - 1 : base.attempt;
  reporter.events.next({ ...base, attempt, ...ending });
}

function toEnding({ duration, settlement: { outcome, error, delay }, result }: Ending): MessageEnding {
  switch (result) {
    case 'Succeeded':
      return { type: 'succeeded', duration };
    case 'Cancelled':
      return { type: 'cancelled', duration };
    case 'Failed':
      return { type: 'failed', duration, error: error! };
    case 'lost':
      return { type: 'lost', duration };
    case 'New':
      if (error) return { type: 'retrying', duration, error, delay: delay ?? 0 };
      return outcome.kind === 'snoozed'
        ? { type: 'snoozed', duration, delay: outcome.delay }
        : { type: 'released', duration };
  }
}
