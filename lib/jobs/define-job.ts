import { types } from 'node:util';
import { z } from 'zod';
import {
  createDefinition,
  definitionShape,
  hasKind,
  type DefinitionOptions,
  type JobDefinition,
  type PayloadSchema,
  type SchemaResult,
} from '../core/definition';
import { ConfigurationError } from '../core/errors';
import { integer, optionsObject } from '../core/parse';

/** What can be said of a job, apart from its schema. */
export interface JobOptions extends DefinitionOptions {
  /** The most that one host runs at a time. The rest stay New. */
  maxConcurrency?: number;
  /** The job to run after a success. It gets no parameters. */
  continueWith?: JobDefinition & { '~takes'?: (params: undefined) => void };
}

const jobOptions = optionsObject({
  ...definitionShape,
  maxConcurrency: integer(1, 10_000).optional(),
  continueWith: z
    .custom<JobDefinition>((value) => hasKind(value, 'job'), 'must be what defineJob() returned')
    .optional(),
});

/** Declares a job whose parameters a schema checks. A web host schedules it without importing its class. */
export function defineJob<Output, Input>(
  name: string,
  options: JobOptions & { schema: PayloadSchema<Output, Input> },
): JobDefinition<Output, Input>;
/** Declares a job whose parameters are the JSON type `T`, or that has none. */
export function defineJob<T = undefined>(name: string, options?: JobOptions): JobDefinition<T>;
export function defineJob(name: string, options: JobOptions = {}): JobDefinition {
  const job = createDefinition<JobDefinition>('job', name, jobOptions, options);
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

/** The jobs that follow this one by definition, in order. */
export function continuationsOf(job: JobDefinition): JobDefinition[] {
  return job.continueWith ? [job.continueWith, ...continuationsOf(job.continueWith)] : [];
}

/** An asynchronous schema cannot be asked here. It refuses when the job runs. */
function needsParams({ schema }: JobDefinition): boolean {
  const result = schema?.['~standard'].validate(undefined);
  return !types.isPromise(result) && (result as SchemaResult<unknown> | undefined)?.issues !== undefined;
}
