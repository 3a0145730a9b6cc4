import type { PayloadSchema, SignalDefinition, WorkflowDefinition } from '../contracts/definition';
import { ConfigurationError } from '../contracts/errors';
import { LIMITS } from '../contracts/limits';
import type { Flow, IWorkflow } from '../contracts/workflows';
import { hasKind, schemaOption } from '../enqueue/define-message';
import { declareClass, declareFunction } from '../handlers/declarations';
import type { Declaration, HandlerDecorator, HandlerRegistration } from '../handlers/declarations';
import { declarationOf, recurringOptions, type RecurringOptions, type Returning } from '../jobs/declarations';
import { createJob, type JobOptions } from '../jobs/define-job';
import { name } from '../support/fields';
import { optionsObject, parseOrThrow } from '../support/parse';
import { quote } from '../support/text';

export const signalName = name(LIMITS.typeName);

const signalOptions = optionsObject({ schema: schemaOption });

/**
 * Declares a workflow whose parameters a schema checks. It takes a job's options, and is scheduled as a job is.
 *
 * @example
 * ```ts
 * const Checkout = defineWorkflow('checkout', { schema: z.object({ orderId: z.number() }) });
 *
 * await messaging.jobs(tx).schedule(Checkout, { orderId: 7 });
 * ```
 */
export function defineWorkflow<Output, Input, Result = undefined, Returned = unknown>(
  name: string,
  options: JobOptions & { schema: PayloadSchema<Output, Input>; result?: PayloadSchema<Result, Returned> },
): WorkflowDefinition<Output, Input, Result, Returned>;
/**
 * Declares a workflow whose parameters are the JSON type `T`, or that has none.
 *
 * @example
 * ```ts
 * const Onboarding = defineWorkflow<{ userId: string }>('onboarding');
 * ```
 */
export function defineWorkflow<T = undefined, Result = unknown, Returned = unknown>(
  name: string,
  options?: JobOptions & { result?: PayloadSchema<Result, Returned> },
): WorkflowDefinition<T, T, Result, Returned>;
export function defineWorkflow(name: string, options: JobOptions = {}): WorkflowDefinition {
  return createJob(name, options, { isWorkflow: true }) as WorkflowDefinition;
}

/**
 * Declares a signal whose payload a schema checks. A workflow waits for a signal with `flow.waitFor`.
 *
 * @example
 * ```ts
 * const Approved = defineSignal('approved', { schema: z.object({ by: z.string() }) });
 *
 * const id = await jobs.schedule(Checkout, { orderId: 7 });
 * await jobs.signal(id, Approved, { by: 'finance' });
 * ```
 */
export function defineSignal<Output, Input>(
  name: string,
  options: { schema: PayloadSchema<Output, Input> },
): SignalDefinition<Output, Input>;
/**
 * Declares a signal whose payload is the JSON type `T`, or that has none.
 *
 * @example
 * ```ts
 * const Rejected = defineSignal<{ reason: string }>('rejected');
 * ```
 */
export function defineSignal<T = undefined>(name: string): SignalDefinition<T>;
export function defineSignal(name: string, options: unknown = {}): SignalDefinition {
  parseOrThrow(signalName, name, 'The name of a signal');
  return Object.freeze({ kind: 'signal', name, ...parseOrThrow(signalOptions, options, `Bad signal ${quote(name)}`) });
}

function workflowDeclaration(definition: WorkflowDefinition, options: unknown = {}): Declaration {
  if (!hasKind(definition, 'job') || !definition.isWorkflow) {
    const hint = hasKind(definition, 'job')
      ? 'Run a job with @Job or job().'
      : 'If it is undefined, look for a circular import.';
    throw new ConfigurationError(`A workflow needs what defineWorkflow() returned. ${hint}`);
  }
  if (Object.hasOwn(Object(options) as object, 'transactional')) {
    throw new ConfigurationError(
      `The workflow '${definition.name}' cannot be transactional as a whole. Its steps can.`,
    );
  }
  return declarationOf(definition, options, recurringOptions);
}

/**
 * Marks a class as the implementation of a workflow, and optionally runs it on cron schedules.
 *
 * @example
 * ```ts
 * @Workflow(Checkout)
 * class RunCheckout {
 *   async execute({ orderId }: { orderId: number }, flow: Flow) {
 *     await flow.step('charge', () => charge(orderId));
 *     await flow.run('invoice', SendInvoice, { orderId });
 *   }
 * }
 * ```
 */
export function Workflow<T, Input>(
  definition: WorkflowDefinition<T, Input>,
  options?: { recurring?: readonly RecurringOptions<NoInfer<Input>>[] },
): HandlerDecorator<IWorkflow<T>> {
  const declaration = workflowDeclaration(definition, options);
  return (...args) => void declareClass('Workflow', declaration, args);
}

/**
 * Makes a function the implementation of a workflow. The function is run from the top after each wait or crash, so all
 * of its side effects belong in steps. List the result in the option `handlers`.
 *
 * @example
 * ```ts
 * const checkout = workflow(Checkout, async ({ orderId }, flow) => {
 *   const approval = await flow.waitFor('approval', Approved, { timeout: '3d' });
 *   if (!approval) return;
 *   await flow.step('charge', () => charge(orderId));
 *   await flow.run('invoice', SendInvoice, { orderId });
 * });
 * ```
 */
export function workflow<T, Input, Returned = unknown>(
  definition: WorkflowDefinition<T, Input, unknown, Returned>,
  run: (params: T, flow: Flow) => Returning<Returned>,
  options?: { recurring?: readonly RecurringOptions<NoInfer<Input>>[] },
): HandlerRegistration {
  return declareFunction(run, workflowDeclaration(definition, options));
}
