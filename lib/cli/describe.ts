import { progressInWords, retriesAgoInWords, waitInWords } from '../dashboard/words';
import type { AttemptError, ErrorInfo, MessageDetails, MessageSummary, SignalInfo, StepInfo } from '../index';
import { shortError, cut, fields, figure, indented, table, time } from './text';

export function stateOf({ state, blocking, parked, delayed, cancelRequested, waitingFor }: MessageSummary): string {
  if (blocking) return `${state} (blocking)`;
  if (cancelRequested) return `${state} (asked to stop)`;
  if (delayed && waitingFor) return `${state} (waiting)`;
  if (delayed) return `${state} (delayed)`;
  return parked ? `${state} (parked)` : state;
}

/** The output of `show`: all that is known of one message. */
export function describe(message: MessageDetails, deliveries?: MessageSummary[]): string {
  const { error, payload, metadata, progress, result, steps, signals } = message;
  const waits = message.delayed ? message.waitingFor : undefined;
  const sections = [
    fields({
      Id: message.id,
      State: stateOf(message),
      Type: message.type,
      Event: message.eventId,
      Workflow: message.parentId,
      Progress: progress && progressInWords(progress),
      Stream: message.stream,
      Attempts: message.attempts,
      Priority: message.priority || undefined,
      Entity: message.entityId,
      User: message.userId,
      Tenant: message.tenantId,
      Group: message.group,
      Correlation: message.correlationId,
      Key: message.key,
      'Ordering key': message.orderingKey,
      'Held by': message.owner,
      Created: time(message.createdAt),
      Due: waits ? undefined : time(message.availableAt),
      Finished: time(message.finishedAt),
    }),
    waits && section('Waiting for', waitsTable(waits)),
    error && section('Error', describeError(error, false)),
    section(message.payloadUnreadable ? 'Payload (not JSON)' : 'Payload', JSON.stringify(payload, null, 2) ?? 'none'),
    Object.keys(metadata).length > 0 && section('Metadata', JSON.stringify(metadata, null, 2)),
    result !== undefined && section('Result', JSON.stringify(result, null, 2)),
    steps && section('Steps', stepsTable(steps)),
    signals && section('Signals', signalsTable(signals)),
    deliveries && section('Deliveries', deliveriesTable(deliveries) || 'none'),
    ...message.errors.map(describeAttempt),
  ];
  return sections.filter(Boolean).join('\n\n');
}

function waitsTable(waits: NonNullable<MessageDetails['waitingFor']>): string {
  const rows = waits.map((step) => [step.name, waitInWords(step, time)]);
  return table([], rows);
}

function deliveriesTable(deliveries: readonly MessageSummary[]): string {
  const rows = deliveries.map((delivery) => [delivery.id, stateOf(delivery), delivery.type]);
  return table([], rows);
}

function stepsTable(steps: readonly StepInfo[]): string {
  const rows = steps.map(({ name, kind, state, attempts, startedAt, finishedAt, ...step }) => [
    name,
    kind,
    step.timedOut ? 'Timed out' : state,
    attempts || undefined,
    time(startedAt),
    time(finishedAt),
    detailOf(step),
  ]);
  return table(['NAME', 'KIND', 'STATE', 'ATTEMPTS', 'STARTED', 'FINISHED', 'DETAIL'], rows);
}

function detailOf({ children, error, result }: Partial<StepInfo>): string | undefined {
  const parts = [
    children && `${figure(children.succeeded)} of ${figure(children.total)} ${children.type} succeeded`,
    children?.failed && `${figure(children.failed)} did not`,
    shortError(error) ?? cut(JSON.stringify(result)),
  ];
  return parts.filter(Boolean).join('; ') || undefined;
}

function signalsTable(signals: readonly SignalInfo[]): string {
  const rows = signals.map(({ name, sentAt, received, payload }) => [
    name,
    time(sentAt),
    received ? 'yes' : 'no',
    cut(JSON.stringify(payload)),
  ]);
  return table(['NAME', 'SENT', 'RECEIVED', 'PAYLOAD'], rows);
}

function describeAttempt({ attempt, failedAt, instanceId, retriesSince, ...error }: AttemptError): string {
  const round = retriesSince ? `, ${retriesAgoInWords(retriesSince)},` : '';
  const title = `Attempt ${attempt}${round} failed at ${time(failedAt)}${instanceId ? ` on ${instanceId}` : ''}`;
  return section(title, describeError(error, true));
}

function describeError(error: ErrorInfo, withStacks: boolean): string {
  const { name, message, code, cause, errors = [] } = error;
  const stack = (withStacks && error.stack) || '';
  return [
    stack.includes(message) && stack ? stack : `${name}: ${message}\n${stack}`.trimEnd(),
    ...(code === undefined ? [] : [`Code: ${code}`]),
    ...errors.map((member) => section('Includes', describeError(member, withStacks))),
    ...(cause ? [section('Caused by', describeError(cause, withStacks))] : []),
  ].join('\n');
}

function section(title: string, body: string): string {
  return `${title}\n${indented(body)}`;
}
