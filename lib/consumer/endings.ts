import type { MessageEnding, MessageEventBase } from '../core/events';
import type { Settlement, SettleResult } from '../storage/records';
import type { Claim } from './claim';
import type { Runtime } from './runtime';

export function eventBase({ row, stream }: Claim): MessageEventBase {
  return { id: row.id, messageType: row.type, stream, attempt: row.attempts };
}

/** Tells the application, and other workers, how a claim ended. */
export function reportEnding(runtime: Runtime, claim: Claim, settlement: Settlement, result: SettleResult): void {
  const { reporter, announcer } = runtime;
  if (result !== 'lost') {
    if (settlement.followUp) announcer.announce([settlement.followUp.stream]);
    const freesWork = result === 'New' ? !settlement.delay : claim.row.ordered;
    if (freesWork) announcer.announce([claim.stream]);
  }
  if (result === 'Succeeded' && !reporter.events.observed) return;

  const ending = toEnding(claim, settlement, result);
  const subject = `Message ${claim.id} (${claim.row.type})`;
  // Only an error's name is logged. Its text can quote the payload, so that stays in the database and in events$.
  const details = `See: typeorm-outbox show ${claim.id}`;
  const topic = `${ending.type} ${claim.row.type}`;
  if (ending.type === 'failed') {
    reporter.log('error', topic, `${subject} has failed for good with ${ending.error.name}. ${details}`);
  } else if (ending.type === 'retrying') {
    const attempt = `attempt ${claim.row.attempts} of ${claim.retry.maxAttempts}`;
    reporter.log('warn', topic, `${subject} failed ${attempt} with ${ending.error.name}. ${details}`);
  } else if (ending.type === 'lost') {
    reporter.log('warn', topic, `${subject} is no longer claimed by this worker, so its result here was dropped.`);
  }
  const base = eventBase(claim);
  const attempt = ending.type === 'failed' && settlement.refund ? base.attempt - 1 : base.attempt;
  reporter.events.next({ ...base, attempt, ...ending });
}

function toEnding({ duration, snoozed }: Claim, { error, delay }: Settlement, result: SettleResult): MessageEnding {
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
      return snoozed ? { type: 'snoozed', duration, delay: snoozed.delay } : { type: 'released', duration };
  }
}
