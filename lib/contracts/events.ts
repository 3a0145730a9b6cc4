import type { ErrorInfo } from './error-info';

/** What every event about one message carries. Events never hold a payload. */
export interface MessageEventBase {
  readonly id: string;
  readonly messageType: string;
  readonly stream: string;
  readonly attempt: number;
}

/**
 * How a worker's run of a message ended. `released` means that the worker gave the message back, as it does at
 * shutdown. `lost` means that the worker no longer held the message, so the result was dropped.
 *
 * `duration` is the handler's running time, and 0 if the handler never ran. `delay` is the wait before the next run.
 * Both are in milliseconds.
 */
export type MessageEnding = { readonly duration: number } & (
  | { readonly type: 'succeeded' | 'cancelled' | 'released' | 'lost' }
  | { readonly type: 'retrying'; readonly error: ErrorInfo; readonly delay: number }
  | { readonly type: 'failed'; readonly error: ErrorInfo }
  | { readonly type: 'snoozed'; readonly delay: number }
);

/**
 * What `messaging.events$` emits: a run has started or ended, a schedule has fired, or an operation of the worker's own
 * has failed. The end of a run is emitted after its new state has been committed.
 */
export type MessagingEvent =
  | (MessageEventBase & { readonly type: 'started'; readonly recovered: boolean })
  | (MessageEventBase & MessageEnding)
  | {
      readonly type: 'scheduleFired';
      readonly scheduleId: string;
      readonly id: string;
      readonly messageType: string;
      readonly scheduledAt: Date;
    }
  | { readonly type: 'error'; readonly operation: string; readonly error: ErrorInfo };
