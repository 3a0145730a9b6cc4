// Tells the application what runs do, through `events$`, `onError` and the log. Of an error, only its class is logged. Its
// text can quote the payload, so the text goes only to the database and to `events$`.
import type { MessageEnding, MessageEventBase } from '../contracts/events';
import type { FailedAttempt } from '../contracts/handler';
import type { Attempt } from '../handlers/attempt';
import { damagedMessage } from '../handlers/read-message';
import type { Settlement, SettleResult } from '../storage/records';
import { describeError, errorClass } from '../support/describe-error';
import { inScope } from '../support/scope';
import type { Claim } from './claim';
import type { WorkerServices } from './services';
import type { RunSettlement } from './settlement';

type ReportingServices = Pick<WorkerServices, 'settings' | 'reporter'>;

/** What became of one claim. */
export interface SettledClaim {
  /** For how long its handlers ran. */
  readonly duration: number;
  readonly settlement: RunSettlement;
  readonly result: SettleResult;
}

export function reportStart({ reporter }: ReportingServices, claim: Claim): void {
  if (reporter.events.observed)
    reporter.events.next({ type: 'started', ...eventBase(claim), recovered: claim.row.recovered });
}

/** Tells `onError` of a failed attempt. `attempt` is undefined for an attempt that vanished with its worker. */
export function reportFailure(
  services: ReportingServices,
  { id, row, stream }: Claim,
  attempt: Attempt | undefined,
  error: unknown,
  { state, refund }: Settlement,
): void {
  if (!services.settings.onError) return;
  const message = attempt?.messageOf(id) ?? damagedMessage(row, stream, row);
  const failed = { message, attempt: row.attempts - Number(refund), willRetry: state === 'New' };
  callOnError(services, attempt, error, failed);
}

/** Calls `onError`, if there is one, in the scope of the message. It does not wait for the call. */
export function callOnError(
  { settings, reporter }: ReportingServices,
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

/** Tells of an attempt that is given back because its connection or the server has failed. */
export function reportRefund({ reporter }: ReportingServices, { id, row }: Claim, thrown: unknown): void {
  const operation = "complete a handler's transaction";
  const line = `Could not ${operation}: the connection or the server failed. Message ${id} (${row.type}) keeps its attempt.`;
  reporter.log('warn', operation, line);
  reporter.events.next({ type: 'error', operation, error: describeError(thrown) });
}

/** Tells the application how a claim has ended, and tells workers of any work that this has made claimable. */
export function reportSettled(
  { reporter, announcer }: Pick<WorkerServices, 'reporter' | 'announcer'>,
  claim: Claim,
  settled: SettledClaim,
): void {
  const { settlement, result } = settled;
  if (result !== 'lost') {
    if (settlement.followUp) announcer.announce([settlement.followUp.stream]);
    // Either the message itself is due again, or the next message of its ordering key may run.
    const freesWork = result === 'New' ? !settlement.delay : claim.row.ordered;
    if (freesWork) announcer.announce([claim.stream]);
  }
  if (result === 'Succeeded' && !reporter.events.observed) return;

  const ending = toEnding(settled);
  const { completion } = settlement;
  const subject = `Message ${claim.id} (${claim.row.type})`;
  const topic = `${ending.type} ${claim.row.type}`;
  if ('error' in ending && 'error' in completion) {
    const kind = errorClass(completion.error);
    const isFinal = ending.type === 'failed';
    const what = isFinal ? 'has failed for good' : `failed attempt ${claim.row.attempts} of ${claim.retry.maxAttempts}`;
    const line = `${subject} ${what} with ${kind}. See: typeorm-outbox show ${claim.id}`;
    reporter.log(isFinal ? 'error' : 'warn', topic, line, `${kind} ${ending.error.message}`);
  } else if (ending.type === 'lost') {
    reporter.log('warn', topic, `${subject} is no longer claimed by this worker, so its result here was dropped.`);
  }
  const base = eventBase(claim);
  // A claim that only records the loss of the last attempt is no attempt itself.
  const attempt = ending.type === 'failed' && settlement.refund ? base.attempt - 1 : base.attempt;
  reporter.events.next({ ...base, attempt, ...ending });
}

function eventBase({ row, stream }: Claim): MessageEventBase {
  return { id: row.id, messageType: row.type, stream, attempt: row.attempts };
}

function toEnding({ duration, settlement: { completion, error, delay }, result }: SettledClaim): MessageEnding {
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
      return completion.kind === 'snoozed'
        ? { type: 'snoozed', duration, delay: completion.delay }
        : { type: 'released', duration };
  }
}
