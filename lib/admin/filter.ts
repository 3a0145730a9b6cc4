import { z } from 'zod';
import { identifier, instant, key, name, streamName, toMessageId } from '../core/fields';
import { LIMITS } from '../core/limits';
import type { MessageState } from '../core/message';
import { quote, UNSTORABLE } from '../core/text';

export const STATES: readonly MessageState[] = ['New', 'InProgress', 'Succeeded', 'Failed', 'Cancelled'];

const states = z.unknown().transform((given, context) => {
  const names: unknown[] = Array.isArray(given) ? given : [given];
  if (names.length === 0) context.addIssue('must name at least one state');
  return names.flatMap((value) => {
    const spelling = typeof value === 'string' ? value.replace(/[\s_-]/g, '').toLowerCase() : undefined;
    const state = STATES.find((known) => known.toLowerCase() === spelling);
    if (!state) context.addIssue(`${quote(value)} is not a state; use ${STATES.join(', ')}`);
    return state ?? [];
  });
});

export const messageId = z.unknown().transform((value, context) => {
  const id = toMessageId(value);
  if (id === undefined) context.addIssue(`${quote(value)} is not a message id, which is a UUID`);
  return id ?? z.NEVER;
});

/** With room for the suffix of a MessageFailed. */
export const typeName = name(LIMITS.typeName + ':failed'.length);

const time = instant.transform((text) => Date.parse(text));
const errorText = z.string().refine((text) => !UNSTORABLE.test(text), 'holds a NUL or half a surrogate pair');

export const filterShape = {
  state: states.optional(),
  stream: streamName.optional(),
  type: typeName.optional(),
  entityId: identifier.optional(),
  userId: identifier.optional(),
  tenantId: identifier.optional(),
  correlationId: identifier.optional(),
  orderingKey: key.optional(),
  owner: key.optional(),
  errorName: errorText.optional(),
  errorMessage: errorText.optional(),
  delayed: z.boolean().optional(),
  blocking: z.boolean().optional(),
  createdAfter: time.optional(),
  createdBefore: time.optional(),
  finishedAfter: time.optional(),
  finishedBefore: time.optional(),
};
