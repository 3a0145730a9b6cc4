import { z } from 'zod';
import type { ActionName, Admin, MessageDetails, MessageSummary } from '../../index';
import {
  MAX_GROUPS,
  PAGE_SIZE,
  STEPS_SHOWN,
  type MessageActions,
  type MessageAnswers,
  type ShownMessage,
} from '../protocol';
import type { Redactor } from '../redactor';
import { byId, flag, toFilter, toInput, type Endpoints, type Input } from './input';

export function messageQueries(admin: Admin, redactor: Redactor): Endpoints<MessageAnswers> {
  const redacted = (messages: MessageSummary[] = []): Promise<MessageSummary[]> =>
    Promise.all(messages.map((message) => redactor.summary(message)));
  return {
    async messages({ cursor, ...input }) {
      const page = await admin.list({ ...toFilter(input), cursor, limit: PAGE_SIZE });
      return { ...page, messages: await redacted(page.messages) };
    },

    async message(input) {
      const { id, stepsBefore } = byId.extend({ stepsBefore: z.coerce.number().int().min(0).optional() }).parse(input);
      const message = await admin.get(id);
      if (!message) return { related: [] };
      const { correlationId } = message;
      const correlated = correlationId
        ? await admin.list({ correlationId, order: 'oldest', limit: PAGE_SIZE })
        : undefined;
      return {
        message: await redactor.details(withSomeSteps(message, stepsBefore), message.steps),
        related: await redacted(correlated?.messages),
      };
    },

    async deliveries(input) {
      const deliveries = await admin.deliveries(byId.parse(input).id);
      return { deliveries: deliveries && (await redacted(deliveries)) };
    },

    count: (input) => admin.count(toFilter(input)),

    async plan({ action, ...input }) {
      const { target, ...counts } = await admin.plan(action as ActionName, toFilter(input));
      return { ...counts, ids: target.ids, filter: toInput({ ...target, ids: undefined }) };
    },

    async find(input) {
      const { id } = byId.parse(input);
      if (await admin.get(id)) return { field: 'id' };
      for (const field of ['entityId', 'correlationId'] as const) {
        if ((await admin.list({ [field]: id, limit: 1 })).messages.length > 0) return { field };
      }
      return {};
    },

    async failures(input) {
      // Redacted errors are never grouped by exact text: a hidden number could be found by trying each against the
      // hash.
      const similar = redactor.hidesErrors || flag.parse(input.similar);
      const groups = await admin.failures({ similar, limit: MAX_GROUPS, withExamples: redactor.hidesErrors });
      return Promise.all(
        groups.map(async (group) => {
          const { filter, example, examples, ...shown } = group;
          return { ...shown, errorMessage: await redactor.failureText(group) };
        }),
      );
    },
  };
}

/** Keeps one page of a workflow's steps, of which there may be thousands. By default that is the last page. */
function withSomeSteps(message: MessageDetails, asked = Infinity): ShownMessage {
  const { steps, waitingFor } = message;
  if (!steps) return message;
  const stepsBefore = asked < steps.length ? asked : Math.max(steps.length - STEPS_SHOWN, 0);
  return {
    ...message,
    steps: steps.slice(stepsBefore, stepsBefore + STEPS_SHOWN),
    waitingFor: waitingFor?.slice(0, STEPS_SHOWN),
    stepCount: steps.length,
    stepsBefore,
  };
}

export function messageActions(admin: Admin): Endpoints<MessageActions> {
  const endpoint =
    (action: ActionName) =>
    async ({ dryRun, step, ...input }: Input): Promise<MessageActions[ActionName]> => {
      const options = { dryRun: flag.parse(dryRun) };
      if (!flag.parse(step)) return admin[action]('id' in input ? byId.parse(input).id : toFilter(input), options);
      // A batch comes from a plan, whose filter always names its states. One call does one batch, so that it ends
      // before a proxy times out.
      const { cursor, ...conditions } = z.object({ state: z.string() }).catchall(z.string()).parse(input);
      return admin[action](toFilter(conditions), { ...options, maxBatches: 1, cursor });
    };
  return {
    retry: endpoint('retry'),
    cancel: endpoint('cancel'),
    runNow: endpoint('runNow'),
    delete: endpoint('delete'),
  };
}
