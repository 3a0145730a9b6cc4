import { z } from 'zod';
import type { MessageFilter } from '../../index';

/** The query string of a call. */
export type Input = Record<string, string>;
export type Endpoints<Results> = {
  [Name in keyof Results]: (input: Input, payload?: string) => Promise<Results[Name]>;
};

export const text = z.string().optional();
export const flag = z.stringbool().optional();
export const byId = z.strictObject({ id: z.string() });

const list = z.string().transform((joined) => joined.split(','));

/** Unknown keys are refused, because a misspelt condition would widen an action. The admin API checks the values. */
const filterInput = z.strictObject({
  ids: list.optional(),
  idEndsWith: text,
  state: list.optional(),
  stream: text,
  type: text,
  entityId: text,
  userId: text,
  tenantId: text,
  correlationId: text,
  orderingKey: text,
  owner: text,
  errorName: text,
  errorHash: text,
  errorContains: text,
  delayed: flag,
  parked: flag,
  blocking: flag,
  workflow: flag,
  parentId: text,
  createdAfter: text,
  createdBefore: text,
  finishedBefore: text,
});

export function toFilter(input: Input): MessageFilter {
  return filterInput.parse(input) as MessageFilter;
}

/** The reverse of {@link toFilter}. */
export function toInput(filter: MessageFilter): Input {
  const given = Object.entries(filter).filter(([, value]) => value !== undefined);
  return Object.fromEntries(given.map(([name, value]) => [name, String(value)]));
}
