import type { Meter } from '@opentelemetry/api';
import type { Messaging } from '../index';
import { destination, SYSTEM } from './conventions';

/** Counts this worker's attempts, fired schedules and own errors, until the returned function is called. */
export function countEvents(messaging: Messaging, meter: Meter): () => void {
  const attempts = meter.createCounter('outbox.attempts', { description: 'Claims that ended.', unit: '{attempt}' });
  const fired = meter.createCounter('outbox.schedule.fired', {
    description: 'Jobs that schedules wrote.',
    unit: '{job}',
  });
  const errors = meter.createCounter('outbox.errors', { description: "The worker's own failures.", unit: '{error}' });

  const subscription = messaging.events$.subscribe((event) => {
    if (event.type === 'error') {
      errors.add(1, {
        'messaging.system': SYSTEM,
        'outbox.operation': event.operation,
        'error.type': event.error.name,
      });
    } else if (event.type === 'scheduleFired') {
      fired.add(1, destination(undefined, event.messageType));
    } else if (event.type !== 'started') {
      const error = 'error' in event && { 'error.type': event.error.name };
      attempts.add(1, { ...destination(event.stream, event.messageType), 'outbox.outcome': event.type, ...error });
    }
  });
  return () => subscription.unsubscribe();
}
