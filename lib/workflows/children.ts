import { z } from 'zod';
import type { JobDefinition } from '../contracts/definition';
import type { ErrorInfo } from '../contracts/error-info';
import { MessagingError, StepFailedError, ValidationError } from '../contracts/errors';
import { LIMITS } from '../contracts/limits';
import type { ChildOptions } from '../contracts/workflows';
import { requireKind } from '../enqueue/envelope';
import { addExtras } from '../enqueue/extras';
import { writeMessages, type Save } from '../enqueue/queue';
import { Writer } from '../enqueue/writer';
import { buildJob } from '../jobs/build-job';
import type { Connection } from '../storage/connection';
import type { NewMessage } from '../storage/records';
import { remove, type Write } from '../storage/writes';
import { slices } from '../support/batch-queue';
import { parseJson } from '../support/json';
import { optionsObject, parseOrThrow } from '../support/parse';
import { parsePayload } from '../support/payload';
import { quote } from '../support/text';
import { requestCheck } from './check-requests';
import { childReopened, hasOpenChild, orderingKeyOf, readChildren, type ChildRow } from './child-rows';
import type { StepRecord } from './records';
import { readStoredStep, reviveChildren } from './revive';
import type { WorkflowRun } from './run';
import { failed, succeeded, type StepBehavior, type WorkflowStep } from './step';

/** How many children one transaction writes. */
const LAUNCH_BATCH = 2000;
const REVIVE_BATCH = 1000;

/** The options that a child may be given. Only their names are checked here, since `buildJob` checks the values. */
const OPTIONS: (keyof ChildOptions)[] = [
  'stream',
  'delay',
  'priority',
  'group',
  'orderingKey',
  'entityId',
  'userId',
  'metadata',
];
const childOptions = optionsObject(Object.fromEntries(OPTIONS.map((name) => [name, z.unknown().optional()])));
const mapOptions = optionsObject({
  ...childOptions.shape,
  onFailure: z.enum(['cancel', 'continue']).default('cancel'),
});

/** The behavior of `flow.run`, which has one child. */
export function childStep(
  run: WorkflowRun,
  subject: string,
  job: JobDefinition,
  params: unknown,
  given: unknown = {},
): StepBehavior {
  requireKind(job, 'job', `${subject}: run`);
  const options = parseOrThrow(childOptions, given, subject, ValidationError);
  return new ChildrenStep(run, 'run', { subject, job, items: [params], options, failFast: true });
}

/** The behavior of `flow.map`, which has a child for each item. */
export function mapStep(
  run: WorkflowRun,
  subject: string,
  job: JobDefinition,
  items: readonly unknown[],
  given: unknown = {},
): StepBehavior {
  requireKind(job, 'job', `${subject}: map`);
  if (!Array.isArray(items))
    throw new ValidationError(`${subject}: map takes an array of parameters, not ${quote(typeof items)}.`);
  if (items.length > LIMITS.children) {
    throw new ValidationError(
      `${subject}: ${items.length} items are over the limit of ${LIMITS.children} children. Give each child several.`,
    );
  }
  const { onFailure, ...options } = parseOrThrow(mapOptions, given, subject, ValidationError);
  const failFast = onFailure === 'cancel';
  return new ChildrenStep(run, 'map', { subject, job, items: [...(items as unknown[])], options, failFast });
}

/** The children that the workflow's function has asked for. */
interface ChildRequest {
  /** How an error about the step begins. */
  readonly subject: string;
  readonly job: JobDefinition;
  /** The parameters of each child. */
  readonly items: readonly unknown[];
  readonly options: ChildOptions;
  /** Whether the failure of one child cancels the others, and fails the step. */
  readonly failFast: boolean;
}

/** A step that writes a job for each item, and ends when all of those jobs have ended. */
class ChildrenStep implements StepBehavior {
  readonly canBeWoken = true;
  /** The children as `advance` read them, if the step ended in this run. They spare `read` a second query. */
  private ended: ChildRow[] | undefined;

  constructor(
    private readonly run: WorkflowRun,
    readonly kind: 'run' | 'map',
    private readonly request: ChildRequest,
  ) {}

  get hasWorkflowChildren(): boolean {
    return 'isWorkflow' in this.request.job;
  }

  async advance(step: WorkflowStep): Promise<void> {
    const { run } = this;
    const connection = connectionOf(run);
    const { record } = step;
    if (this.request.items.length === 0 && !step.isStored)
      return run.save(step, { ...succeeded(null), awaits: this.request.job.name });
    if (record.redo) return this.redo(step);
    if (!record.launched) return this.launch(step, step.isStored ? await readChildren(connection, record) : []);
    if (await hasOpenChild(connection, record)) {
      if (!record.watched) await run.save(step, { watched: true });
      return;
    }

    const children = await readChildren(connection, record);
    const failures = record.failFast ? children.filter(({ state }) => state !== 'Succeeded') : [];
    // The step fails with the error of the child that failed first. A Failed child goes before a Cancelled child, and
    // an earlier end before a later, since the siblings of a failed child are cancelled because of it.
    const [first] = failures.sort(
      (a, b) => Number(b.state === 'Failed') - Number(a.state === 'Failed') || a.endedAt! - b.endedAt!,
    );
    this.ended = children;
    await run.save(step, { watched: false, ...(first ? failed(errorOf(first)) : succeeded(null)) });
  }

  async read({ record }: WorkflowStep): Promise<unknown> {
    const { run } = this;
    const children = this.ended ?? (record.total > 0 ? await readChildren(connectionOf(run), record) : []);
    this.ended = undefined;
    const values: unknown[] = [];
    for (const child of children) {
      if (child.state !== 'Succeeded') {
        values.push({ status: 'rejected', reason: new StepFailedError(record.name, errorOf(child)) });
        continue;
      }
      try {
        const value = this.request.job.result && (await parsePayload(this.request.job.result, parseJson(child.result)));
        values.push(record.failFast ? value : { status: 'fulfilled', value });
      } catch (cause) {
        const problem = `${this.request.subject}: the stored result of its child ${child.id} does not pass the schema`;
        return run.end({ kind: 'threw', error: new ValidationError(problem, { cause }) });
      }
    }
    return this.kind === 'run' ? values[0] : values;
  }

  /**
   * After an operator's retry, runs the children that did not succeed again, under their own ids. The step keeps `redo`
   * until all of them are open again. That lets the next run continue after a crash, and keeps fail-fast from
   * cancelling the revived children because of those that are still Failed.
   */
  private async redo(step: WorkflowStep): Promise<void> {
    const { run } = this;
    const connection = connectionOf(run);
    const { connections, announce } = run.services;
    const { state, note } = await readStoredStep(connection, step.record);
    const unfinished = { watched: true, result: note ? JSON.stringify(note) : null };
    // If the stored step has not ended, a cancel may be on its way to the open children. Wait for them to end first.
    if (state === 'Waiting' && (await hasOpenChild(connection, step.record))) {
      if (!step.record.watched) await run.save(step, unfinished);
      return;
    }
    if (!this.hasSameItems(step)) return;

    const children = await readChildren(connection, step.record);
    const hasHadRetry = ({ state, endedAt }: ChildRow): boolean =>
      state === 'Failed' && endedAt! > (note?.retriedAt ?? Infinity);
    const hasFailedAgain = this.request.failFast && children.some(hasHadRetry);
    const unsuccessful = children.filter((child) => child.state !== 'Succeeded' && !hasHadRetry(child));
    for (const batch of slices(hasFailedAgain ? [] : unsuccessful, REVIVE_BATCH)) {
      if (run.isAborted) return;
      const revived = await connections.transaction((inTransaction) => reviveChildren(inTransaction, run.claim, batch));
      if (!revived) return run.onLost();
      announce(new Set(revived.streams));
      // A removed job is written again. A removed workflow would repeat the steps that it had finished, so its failure
      // stands.
      const gone = this.hasWorkflowChildren ? [] : revived.gone;
      if (gone.length === 0) continue;
      const ordinals = gone.map(({ ordinal }) => ordinal);
      const built = await this.buildChildren(ordinals).catch((error: unknown) => run.end({ kind: 'threw', error }));
      if (!built) return;
      const messages = built.map((message, n) => ({ ...message, id: gone[n]!.id }));
      await this.write(step, messages, unfinished, [
        ...gone.map(({ id }) => childReopened(id)),
        ...gone.map(({ id }) => remove('cancel_request', { message_id: id })),
      ]);
    }
    // While `redo` was set, checks of the step ignored its failed children. If no child was revived, no child's end will ask
    // for another check, so ask for it here.
    const writes = [requestCheck(step.record.id)];
    await run.save(step, { redo: false, result: null, watched: true, awaits: this.request.job.name }, { writes });
    if (!step.record.launched) await this.launch(step, children);
  }

  /** Writes a child for each item that has none. */
  private async launch(step: WorkflowStep, existing: readonly ChildRow[]): Promise<void> {
    const { run } = this;
    const { items, job, failFast } = this.request;
    const { record } = step;
    if (!this.hasSameItems(step)) return;
    const kept = new Set(existing.map(({ ordinal }) => ordinal));
    const batches = slices(
      [...items.keys()].filter((ordinal) => !kept.has(ordinal)),
      LAUNCH_BATCH,
    );
    let first: NewMessage[];
    try {
      // Every item is checked before any child is written. Only the first batch is kept, to bound the memory.
      first = await this.buildChildren(batches[0] ?? []);
      for (const ordinals of batches.slice(1)) await this.buildChildren(ordinals);
    } catch (error) {
      return run.end({ kind: 'threw', error });
    }

    if (first[0] && (await waitsBehindParent(run, first[0]))) {
      const problem = `${this.request.subject}: its children would wait for ever behind the workflow, which holds their orderingKey`;
      return run.end({ kind: 'threw', error: new ValidationError(`${problem}. Give them another key or stream.`) });
    }

    const begun = { total: items.length, awaits: job.name, failFast, watched: true };
    if (batches.length === 0) await run.save(step, { ...begun, launched: true });
    for (const [index, ordinals] of batches.entries()) {
      if (run.isAborted) return;
      const messages = index === 0 ? first : await this.buildChildren(ordinals);
      const rows = messages.map(({ id }, n) => ({
        id,
        workflow_id: record.workflowId,
        step_id: record.id,
        ordinal: ordinals[n]!,
        state: 'Open',
      }));
      const changes = { ...begun, launched: index === batches.length - 1 };
      await this.write(step, messages, changes, [{ action: 'insert', table: 'workflow_child', rows }]);
    }
  }

  /** Whether the function has given as many items as in earlier runs. If it has not, this also ends the run. */
  private hasSameItems({ isStored, record }: WorkflowStep): boolean {
    if (!isStored || record.total === this.request.items.length) return true;
    const problem = `${this.request.subject}: it had ${record.total} items and now has ${this.request.items.length}.`;
    this.run.end({ kind: 'threw', error: new MessagingError(`${problem} Take the items from a step.`) });
    return false;
  }

  /** Commits the children's messages together with `changes` to the step, and with `writes` to their rows. */
  private async write(
    step: WorkflowStep,
    children: NewMessage[],
    changes: Partial<StepRecord>,
    writes: readonly Write[],
  ): Promise<void> {
    const { run } = this;
    const save: Save = async (store, session, built, notifications) => {
      const messages = built.map((message) => addExtras(message, { step: step.record.id }));
      await store.connections.in(session).admit?.(messages);
      await run.save(step, changes, { writes, messages });
      notifications.add(messages[0]!.stream);
      return messages.map(({ id }) => id);
    };
    await writeMessages(new Writer(run.services.outbox, 'autocommit'), children, save);
  }

  /** Checks the items at these indexes, and turns each into a message. */
  private buildChildren(ordinals: readonly number[]): Promise<NewMessage[]> {
    const { kind } = this;
    const { services, attempt } = this.run;
    const { job, items, subject } = this.request;
    const options = Object.keys(this.request.options).length > 0 ? this.request.options : undefined;
    const { settings } = services;
    return Promise.all(
      ordinals.map((n) =>
        buildJob(job, items[n], options, settings, attempt.scope, kind === 'map' ? `${subject}, item ${n}` : subject),
      ),
    );
  }
}

function connectionOf({ services }: WorkflowRun): Connection {
  return services.connections.in('autocommit');
}

/** Whether a child has the stream and the ordering key of its workflow, so that each would wait for the other. */
async function waitsBehindParent(run: WorkflowRun, { stream, orderingKey }: NewMessage): Promise<boolean> {
  const { claim } = run;
  if (orderingKey === null || !claim.row.ordered || stream !== claim.stream) return false;
  return (await orderingKeyOf(connectionOf(run), claim.id)) === orderingKey;
}

function errorOf({ id, error }: ChildRow): ErrorInfo {
  return (
    (parseJson(error) as ErrorInfo | undefined) ?? { name: 'CancelledError', message: `The child ${id} was cancelled.` }
  );
}
