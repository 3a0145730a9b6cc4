import { createHash } from 'node:crypto';
import { z } from 'zod';
import { nextOccurrences, type Admin, type Duration, type FailureGroup, type MessageFilter } from '../index';
import type { ActionResult, Messaging, RecurringSchedule } from '../index';
import { HttpError } from './http';
import type { Actions, Answers, MessageAction } from './protocol';
import type { Redactor } from './redactor';

type Input = Record<string, string>;
type Endpoints<Results> = { [Name in keyof Results]: (input: Input) => Promise<Results[Name]> };

const PAGE_SIZE = 50;
const MAX_GROUPS = 1000;

const text = z.string().optional();
const flag = z.stringbool().optional();
const byId = z.strictObject({ id: z.string() });
const byStream = z.strictObject({ stream: z.string() });
const period = z.custom<Duration>((value) => typeof value === 'string');

/** Strict, since a misspelt condition would widen an action. The admin API checks the values. */
const filterInput = z.strictObject({
  state: z.custom<MessageFilter['state']>().optional(),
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
  delayed: flag,
  blocking: flag,
  createdAfter: text,
  createdBefore: text,
});

export function createQueries({ admin }: Messaging, redactor: Redactor): Endpoints<Answers> {
  return {
    overview: () => admin.overview(),
    history: (input) => admin.history(z.strictObject({ period, stream: text }).parse(input)),
    instances: () => admin.instances(),

    async messages({ cursor, ...input }) {
      const filter = await toFilter(admin, input);
      return filter ? admin.list({ ...filter, cursor, limit: PAGE_SIZE }) : { messages: [] };
    },

    async message(input) {
      const message = await admin.get(byId.parse(input).id);
      if (!message) return { related: [] };
      const { correlationId } = message;
      const family = correlationId ? await admin.list({ correlationId, order: 'oldest', limit: PAGE_SIZE }) : undefined;
      const payload = await redactor.payload(message.payload, message);
      const metadata = await redactor.metadata(message.metadata, message);
      return { message: { ...message, payload, metadata }, related: family?.messages ?? [] };
    },

    async find(input) {
      const { id } = byId.parse(input);
      if (await admin.get(id)) return { field: 'id' };
      for (const field of ['entityId', 'correlationId'] as const) {
        if ((await admin.list({ [field]: id, limit: 1 })).messages.length > 0) return { field };
      }
      return {};
    },

    failures: async () =>
      (await admin.failures()).map(({ filter, ...group }) => ({ ...group, errorHash: hash(group) })),

    async schedules({ cursor }) {
      const found = await admin.schedules.list({ after: cursor, limit: PAGE_SIZE + 1 });
      const schedules = await Promise.all(
        found.slice(0, PAGE_SIZE).map(async (schedule) => ({
          ...schedule,
          params: await redactor.payload(schedule.params, { type: schedule.jobType, tenantId: schedule.tenantId }),
          laterRuns: laterRuns(schedule),
        })),
      );
      return { schedules, nextCursor: found.length > PAGE_SIZE ? schedules.at(-1)!.id : undefined };
    },
  };
}

export function createActions({ admin }: Messaging): Endpoints<Actions> {
  const onMessages =
    (action: MessageAction) =>
    async ({ dryRun, ...input }: Input): Promise<ActionResult> => {
      const options = { dryRun: flag.parse(dryRun) };
      const target = 'id' in input ? byId.parse(input).id : await toFilter(admin, input);
      return admin[action](target ?? [], options);
    };
  const onSchedule =
    <T>(change: (id: string) => Promise<T | false | undefined>) =>
    async (input: Input): Promise<T> => {
      const result = await change(byId.parse(input).id);
      if (!result) throw new HttpError(404, 'The schedule no longer exists.');
      return result;
    };
  return {
    retry: onMessages('retry'),
    cancel: onMessages('cancel'),
    runNow: onMessages('runNow'),
    delete: onMessages('delete'),
    pause: (input) => admin.pause(byStream.parse(input).stream),
    resume: (input) => admin.resume(byStream.parse(input).stream),
    enableSchedule: onSchedule<true>((id) => admin.schedules.enable(id)),
    disableSchedule: onSchedule<true>((id) => admin.schedules.disable(id)),
    runSchedule: onSchedule((id) => admin.schedules.run(id)),
  };
}

/** Undefined if it names a group of failures that has no members left. */
async function toFilter(admin: Admin, input: Input): Promise<MessageFilter | undefined> {
  const { errorHash, ...filter } = filterInput.parse(input);
  if (errorHash === undefined) return filter;
  const { state, ...conditions } = filter;
  const group = (await admin.failures({ ...conditions, limit: MAX_GROUPS })).find((one) => hash(one) === errorHash);
  return group && { ...filter, errorName: group.errorName, errorMessage: group.errorMessage };
}

/** Stands for an error in an address. Its text could be too long for one, and would end up in access logs. */
function hash({ errorName, errorMessage }: Pick<FailureGroup, 'errorName' | 'errorMessage'>): string {
  return createHash('sha256').update(`${errorName}\0${errorMessage}`).digest('hex').slice(0, 16);
}

function laterRuns({ enabled, cron, timeZone, nextRunAt }: RecurringSchedule): Date[] {
  try {
    return enabled ? nextOccurrences(cron, { timeZone, after: nextRunAt, count: 2 }) : [];
  } catch {
    // One schedule that this host cannot read must not hide the others.
    return [];
  }
}
