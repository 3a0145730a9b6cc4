import { z } from 'zod';
import {
  declarationsOf,
  declare,
  declareFunction,
  handlerOptions,
  type Declaration,
  type HandlerDecorator,
  type HandlerRegistration,
} from '../consumer/declarations';
import type { Registry } from '../consumer/registry';
import { hasKind, type JobDefinition } from '../core/definition';
import { ConfigurationError } from '../core/errors';
import type { HandlerOptions, IJob, JobContext } from '../core/handler-contract';
import type { ParamsField, RecurrenceOptions } from '../core/job-contract';
import { optionsObject, parseOrThrow } from '../core/parse';
import { checkRecurrence, recurrenceOptions, type Recurrence } from './recurrence';

/** A schedule that is declared in code. */
export type RecurringOptions<Input = undefined> = RecurrenceOptions &
  ParamsField<Input> & {
    /** What happens if the stored cron or zone differs. Default: the worker's setting. */
    onScheduleChange?: 'adopt' | 'keep';
  };

/** A declared schedule, checked, with its job and id. */
export interface DeclaredSchedule extends Recurrence {
  readonly job: JobDefinition;
  readonly id: string;
  readonly onScheduleChange?: 'adopt' | 'keep';
}

const declaredOptions = optionsObject({
  ...recurrenceOptions.shape,
  onScheduleChange: z.enum(['adopt', 'keep']).optional(),
});

const functionOptions = optionsObject({ ...handlerOptions.shape, recurring: z.array(z.unknown()).default([]) });

function jobDeclaration(
  definition: JobDefinition,
  options: unknown = {},
  schema: z.ZodType = functionOptions,
): Declaration {
  if (!hasKind(definition, 'job')) {
    throw new ConfigurationError(
      'A job needs what defineJob() returned. If it is undefined, look for a circular import.',
    );
  }
  const parsed = parseOrThrow(schema, options, `Bad job '${definition.name}'`);
  const { transactional, recurring = [] } = parsed as { transactional: boolean; recurring?: unknown[] };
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

/** Marks a class as the implementation of a job. */
export function Job<T>(definition: JobDefinition<T, unknown>, options?: HandlerOptions): HandlerDecorator<IJob<T>> {
  const declaration = jobDeclaration(definition, options, handlerOptions);
  return (target) => void declare(target, declaration);
}

/** Marks a class as the implementation of a job, and runs it on a cron schedule. A class may have several. */
export function RecurringJob<T, Input>(
  definition: JobDefinition<T, Input>,
  options: RecurringOptions<NoInfer<Input>> & HandlerOptions,
): HandlerDecorator<IJob<T>> {
  const { transactional, ...recurrence } = { ...options };
  const declaration = jobDeclaration(definition, { transactional, recurring: [recurrence] });
  return (target) => {
    const declared = declarationsOf(declare(target, declaration));
    requireDistinctIds(declared.flatMap(({ recurring }) => recurring as DeclaredSchedule[]));
  };
}

/** Makes a function the implementation of a job, and optionally runs it on cron schedules. */
export function job<T, Input>(
  definition: JobDefinition<T, Input>,
  run: (params: T, context: JobContext) => unknown,
  options?: HandlerOptions & { recurring?: readonly RecurringOptions<NoInfer<Input>>[] },
): HandlerRegistration {
  return declareFunction(run, jobDeclaration(definition, options));
}
