import { z } from 'zod';
import type { MessageState } from '../contracts/message';
import { identifier, instant, key, storedTypeName, streamName, toMessageId } from '../support/fields';
import { quote, UNSTORABLE } from '../support/text';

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

const time = instant.transform((text) => Date.parse(text));
const errorText = z.string().refine((text) => !UNSTORABLE.test(text), 'holds a NUL or half a surrogate pair');

/** The length is limited because SQL Server cannot search for a text that is longer than one of its pages. */
const searchText = errorText.min(1, 'must not be empty').max(1000, 'is longer than the limit of 1000 characters');

/** The most ids in a filter, and the most messages in one transaction of an action. */
export const MAX_BATCH = 1000;

export const filterShape = {
  ids: z.array(messageId).max(MAX_BATCH, `holds more than the limit of ${MAX_BATCH}`).optional(),
  idEndsWith: z
    .string()
    .toLowerCase()
    .regex(/^[\da-f]{1,12}$/, 'must be 1 to 12 hexadecimal digits')
    .optional(),
  state: states.optional(),
  stream: streamName.optional(),
  type: storedTypeName.optional(),
  entityId: identifier.optional(),
  userId: identifier.optional(),
  tenantId: identifier.optional(),
  correlationId: identifier.optional(),
  orderingKey: key.optional(),
  owner: key.optional(),
  errorName: errorText.optional(),
  errorMessage: errorText.optional(),
  errorContains: searchText.optional(),
  errorHash: z
    .string()
    .regex(/^[\da-f]{16}$/, 'must be the errorHash of a group of failures')
    .optional(),
  delayed: z.boolean().optional(),
  parked: z.boolean().optional(),
  blocking: z.boolean().optional(),
  workflow: z.literal(true, 'can only be true').optional(),
  parentId: messageId.optional(),
  createdAfter: time.optional(),
  createdBefore: time.optional(),
  finishedAfter: time.optional(),
  finishedBefore: time.optional(),
};
