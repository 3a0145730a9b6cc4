/**
 * What a commit tells workers, so that they need not wait for their next poll: the name of a stream that has work, or one
 * of a few special texts that no stream can be named. A notification may be lost, so polling must find the same work.
 */
export type Notification = string;

/** Someone has asked to cancel a running message. */
export const CANCEL_NOTIFICATION: Notification = '';
