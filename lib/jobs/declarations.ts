import { z } from 'zod';
import type { JobDefinition } from '../contracts/definition';
import { ConfigurationError } from '../contracts/errors';
import type { HandlerOptions, IJob, JobContext } from '../contracts/handler';
import type { ParamsField, RecurrenceOptions } from '../contracts/jobs';
import { hasKind } from '../enqueue/define-message';
import {
  declarationsOf,
  declareClass,
  declareFunction,
  handlerOptions,
  type Declaration,
  type HandlerDecorator,
  type HandlerRegistration,
} from '../handlers/declarations';
import type { Registry } from '../handlers/registry';
import { optionsObject, parseOrThrow } from '../support/parse';
import { checkRecurrence, recurrenceOptions, type Recurrence } from './recurrence';

/** A schedule that is declared in code. */
export type RecurringOptions<Input = undefined> = RecurrenceOptions &
  ParamsField<Input> & {
    /**
     * What a starting worker does if the stored cron or time zone differs from this one. The default is the worker's
     * setting.
     */
    onScheduleChange?: 'adopt' | 'keep';
  };

/** A schedule that is declared in code, after its options have been checked. */
export interface DeclaredSchedule extends Recurrence {
  readonly job: JobDefinition;
  readonly id: string;
  readonly onScheduleChange?: 'adopt' | 'keep';
}

const declaredOptions = optionsObject({
  ...recurrenceOptions.shape,
  onScheduleChange: z.enum(['adopt', 'keep']).optional(),
});

export const recurringOptions = optionsObject({ recurring: z.array(z.unknown()).default([]) });
const functionOptions = optionsObject({ ...handlerOptions.shape, ...recurringOptions.shape });

/** What the function of a job or a workflow may return, where its result has a schema. */
export type Returning<Returned> = NoInfer<Returned> | PromiseLike<NoInfer<Returned>>;

function jobDeclaration(
  definition: JobDefinition,
  options: unknown = {},
  schema: z.ZodType = functionOptions,
): Declaration {
  if (hasKind(definition, 'job') && definition.isWorkflow) {
    throw new ConfigurationError(`'${definition.name}' is a workflow. Run it with @Workflow or workflow().`);
  }
  return declarationOf(definition, options, schema);
}

/** Checks the options of a job's or a workflow's implementation against `schema`, and makes its declaration. */
export function declarationOf(definition: JobDefinition, options: unknown, schema: z.ZodType): Declaration {
  if (!hasKind(definition, 'job')) {
    throw new ConfigurationError(
      'A job needs what defineJob() returned. If it is undefined, look for a circular import.',
    );
  }
  const parsed = parseOrThrow(schema, options, `Bad job '${definition.name}'`);
  const { transactional = false, recurring = [] } = parsed as { transactional?: boolean; recurring?: unknown[] };
  const schedules = recurring.map((given): DeclaredSchedule => {
    const recurrence = checkRecurrence(declaredOptions, definition, given, ConfigurationError);
    return { ...recurrence, job: definition, id: recurrence.id ?? definition.name };
  });
  requireDistinctIds(schedules);
  return { definition, transactional, recurring: schedules };
}

function requireDistinctIds(schedules: readonly DeclaredSchedule[]): void {
  const ids = new Set<string>();
  for (const { id } of schedules) {
    if (ids.has(id)) throw new ConfigurationError(`Two recurring schedules have the id '${id}'. Give each its own id.`);
    ids.add(id);
  }
}

/** All schedules that the handlers of a host declare. */
export function declaredSchedules(registry: Registry): DeclaredSchedule[] {
  const schedules = [...registry.routes.values()].flatMap(({ recurring }) => recurring as DeclaredSchedule[]);
  requireDistinctIds(schedules);
  return schedules;
}

/**
 * Marks a class as the implementation of a job.
 *
 * @example
 * ```ts
 * @Job(SendInvoice)
 * class InvoiceSender {
 *   async execute({ orderId }: { orderId: number }) {
 *     const { receipt } = await charge(orderId);
 *     return receipt;
 *   }
 * }
 * ```
 */
export function Job<T>(definition: JobDefinition<T, unknown>, options?: HandlerOptions): HandlerDecorator<IJob<T>> {
  const declaration = jobDeclaration(definition, options, handlerOptions);
  return (...args) => void declareClass('Job', declaration, args);
}

/**
 * Marks a class as the implementation of a job, and runs it on a cron schedule. A class may have several schedules.
 *
 * @example
 * ```ts
 * @RecurringJob(Cleanup, { cron: '0 3 * * *', timeZone: 'Europe/Rome' })
 * class NightlyCleanup {
 *   async execute(_params: undefined, { signal }: JobContext) {
 *     await removeOldFiles(signal);
 *   }
 * }
 * ```
 */
export function RecurringJob<T, Input>(
  definition: JobDefinition<T, Input>,
  options: RecurringOptions<NoInfer<Input>> & HandlerOptions,
): HandlerDecorator<IJob<T>> {
  const { transactional, ...recurrence } = { ...options };
  const declaration = jobDeclaration(definition, { transactional, recurring: [recurrence] });
  return (...args) => {
    const declared = declarationsOf(declareClass('RecurringJob', declaration, args));
    requireDistinctIds(declared.flatMap(({ recurring }) => recurring as DeclaredSchedule[]));
  };
}

/**
 * Makes a function the implementation of a job, and optionally runs it on cron schedules. List the result in the option
 * `handlers`.
 *
 * @example
 * ```ts
 * const sendInvoice = job(SendInvoice, async ({ orderId }) => (await charge(orderId)).receipt);
 *
 * const cleanup = job(Cleanup, (_params, { signal }) => removeOldFiles(signal), {
 *   recurring: [{ cron: '0 3 * * *' }],
 * });
 * ```
 */
export function job<T, Input, Returned = unknown>(
  definition: JobDefinition<T, Input, unknown, Returned>,
  run: (params: T, context: JobContext) => Returning<Returned>,
  options?: HandlerOptions & { recurring?: readonly RecurringOptions<NoInfer<Input>>[] },
): HandlerRegistration {
  return declareFunction(run, jobDeclaration(definition, options));
}
