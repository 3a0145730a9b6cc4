import { z } from 'zod';
import type { DefinitionOptions, JobDefinition, PayloadSchema } from '../contracts/definition';
import { ConfigurationError } from '../contracts/errors';
import { createDefinition, definitionShape, hasKind, schemaOption } from '../enqueue/define-message';
import { integer, optionsObject } from '../support/parse';
import { refusesAtOnce } from '../support/standard-schema';

/** The options of a job, apart from its schemas. */
export interface JobOptions extends DefinitionOptions {
  /** The most jobs of this type that one host runs at a time. The rest stay New. */
  maxConcurrency?: number;
  /** The job to run after a success. It gets no parameters. */
  continueWith?: JobDefinition & { '~takes'?: (params: undefined) => void };
}

const jobOptions = optionsObject({
  ...definitionShape,
  result: schemaOption,
  maxConcurrency: integer(1, 10_000).optional(),
  continueWith: z
    .custom<JobDefinition>((value) => hasKind(value, 'job'), 'must be what defineJob() returned')
    .optional(),
});

/**
 * Declares a job with a schema for its parameters and another for its result. The result is stored with the job's
 * success.
 *
 * @example
 * ```ts
 * const SendInvoice = defineJob('invoice.send', {
 *   schema: z.object({ orderId: z.number() }),
 *   result: z.string(),
 * });
 *
 * await messaging.jobs(tx).schedule(SendInvoice, { orderId: 7 }, { delay: '1h' });
 * ```
 */
export function defineJob<Output, Input, Result, Returned>(
  name: string,
  options: JobOptions & { schema: PayloadSchema<Output, Input>; result: PayloadSchema<Result, Returned> },
): JobDefinition<Output, Input, Result, Returned>;
/**
 * Declares a job with no parameters, whose result a schema checks.
 *
 * @example
 * ```ts
 * const CountOrders = defineJob('orders.count', { result: z.number() });
 * ```
 */
export function defineJob<T = undefined, Result = unknown, Returned = unknown>(
  name: string,
  options: JobOptions & { result: PayloadSchema<Result, Returned> },
): JobDefinition<T, T, Result, Returned>;
/**
 * Declares a job whose parameters a schema checks. A host can schedule the job without importing its implementation.
 *
 * @example
 * ```ts
 * const ShipOrder = defineJob('order.ship', { schema: z.object({ orderId: z.number() }), maxConcurrency: 2 });
 * ```
 */
export function defineJob<Output, Input>(
  name: string,
  options: JobOptions & { schema: PayloadSchema<Output, Input> },
): JobDefinition<Output, Input>;
/**
 * Declares a job whose parameters are the JSON type `T`, or that has none.
 *
 * @example
 * ```ts
 * const Cleanup = defineJob('cleanup');
 * const ResizeImage = defineJob<{ url: string }>('image.resize');
 * ```
 */
export function defineJob<T = undefined>(name: string, options?: JobOptions): JobDefinition<T>;
export function defineJob(name: string, options: JobOptions = {}): JobDefinition {
  return createJob(name, options);
}

/** Makes the definition of a job or a workflow. `fixed` has the fields that are not the caller's to choose. */
export function createJob(name: string, options: JobOptions, fixed?: Partial<JobDefinition>): JobDefinition {
  const job = createDefinition<JobDefinition>('job', name, jobOptions, options, fixed);
  const subject = `Bad definition of '${name}': continueWith`;
  if ('continueWith' in options && options.continueWith === undefined) {
    throw new ConfigurationError(`${subject} is undefined. Look for a cycle of jobs, or a circular import.`);
  }
  const chain = continuationsOf(job).map((next) => next.name);
  if (chain.includes(name)) throw new ConfigurationError(`${subject} makes a cycle: ${[name, ...chain].join(' → ')}.`);
  if (job.continueWith && needsParams(job.continueWith)) {
    throw new ConfigurationError(
      `${subject} names '${chain[0]}', which needs parameters. Give them to schedule(): { continueWith: { job, params } }.`,
    );
  }
  return job;
}

/** The chain of jobs that follow this job through the `continueWith` of their definitions, in order. */
export function continuationsOf(job: JobDefinition): JobDefinition[] {
  return job.continueWith ? [job.continueWith, ...continuationsOf(job.continueWith)] : [];
}

/**
 * Whether a job's schema refuses to go without parameters. An asynchronous schema cannot answer here, so it passes, and
 * refuses only when the job runs.
 */
function needsParams({ schema }: JobDefinition): boolean {
  return schema !== undefined && refusesAtOnce(schema, undefined);
}
