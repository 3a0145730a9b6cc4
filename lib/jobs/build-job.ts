import type { JobDefinition } from '../contracts/definition';
import { ValidationError } from '../contracts/errors';
import type { ScheduleOptions } from '../contracts/jobs';
import { hasKind } from '../enqueue/define-message';
import { Envelopes, type EnvelopeRules } from '../enqueue/envelope';
import { addExtras } from '../enqueue/extras';
import type { NewMessage } from '../storage/records';
import type { Scope } from '../support/scope';
import { requireStream } from '../support/settings';
import { continuationsOf } from './define-job';

/** Checks a job and the continuations that are to follow it, and turns the job into a message to write. */
export async function buildJob(
  job: JobDefinition,
  params: unknown,
  options: ScheduleOptions | undefined,
  rules: EnvelopeRules,
  inherited?: Scope,
  subject = `Cannot schedule '${job.name}'`,
): Promise<NewMessage> {
  const hasContinuation = typeof options === 'object' && options !== null && 'continueWith' in options;
  const { continueWith, ...rest } = hasContinuation ? options : { continueWith: undefined };
  const message = await new Envelopes(job, rules, inherited).build(subject, params, hasContinuation ? rest : options);
  if (continueWith === undefined) {
    requireFollowable(subject, continuationsOf(job), message, rules);
    return message;
  }

  const given = hasKind(continueWith, 'job') ? { job: continueWith } : continueWith;
  const { job: target, params: targetParams } = Object(given) as { job: JobDefinition; params?: unknown };
  if (!hasKind(target, 'job')) throw new ValidationError(`${subject}: continueWith must be a job, or { job, params }`);
  requireFollowable(subject, [target, ...continuationsOf(target)], message, rules);
  const { type, stream, priority, retry, payload } = await new Envelopes(target, rules).build(
    `${subject} to continue with '${target.name}'`,
    targetParams,
    { tenantId: message.tenantId },
  );
  return addExtras(message, { next: { type, stream, priority, retry, payload } });
}

/**
 * Checks the continuations' streams and tenants now. A worker writes them later, when no caller is left to get an
 * error.
 */
function requireFollowable(subject: string, chain: JobDefinition[], first: NewMessage, rules: EnvelopeRules): void {
  for (const next of chain) {
    requireStream(rules.streams, next.stream, `${subject} to continue with '${next.name}'`, ValidationError);
    if (next.requireTenant && first.tenantId === null) {
      throw new ValidationError(`${subject}: its continuation '${next.name}' requires a tenant. Give tenantId.`);
    }
  }
}
