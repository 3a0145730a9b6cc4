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
import { sealJob } from '../jobs/seal-job';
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
import type { Run } from './run';
import { failed, succeeded, type Kind, type Step } from './step';

/** How many children one transaction writes. */
const LAUNCH_BATCH = 2000;
const REVIVE_BATCH = 1000;

/** Their values are checked as those of any job are. */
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

export function childKind(subject: string, job: JobDefinition, params: unknown, given: unknown = {}): Kind {
  requireKind(job, 'job', `${subject}: run`);
  return new Children('run', subject, job, [params], parseOrThrow(childOptions, given, subject, ValidationError), true);
}

export function mapKind(subject: string, job: JobDefinition, items: readonly unknown[], given: unknown = {}): Kind {
  requireKind(job, 'job', `${subject}: map`);
  if (!Array.isArray(items))
    throw new ValidationError(`${subject}: map takes an array of parameters, not ${quote(typeof items)}.`);
  if (items.length > LIMITS.children) {
    throw new ValidationError(
      `${subject}: ${items.length} items are over the limit of ${LIMITS.children} children. Give each child several.`,
    );
  }
  const { onFailure, ...options } = parseOrThrow(mapOptions, given, subject, ValidationError);
  return new Children('map', subject, job, [...(items as unknown[])], options, onFailure === 'cancel');
}

/** A step that writes a job for each item, and ends when all of those have. */
class Children implements Kind {
  readonly isWoken = true;
  /** As they were read when the step ended, if that was in this run. */
  private ended: ChildRow[] | undefined;

  constructor(
    readonly kind: 'run' | 'map',
    private readonly subject: string,
    private readonly job: JobDefinition,
    private readonly items: readonly unknown[],
    private readonly options: ChildOptions,
    private readonly failFast: boolean,
  ) {}

  get hasWorkflowChildren(): boolean {
    return 'isWorkflow' in this.job;
  }

  async advance(run: Run, step: Step): Promise<void> {
    const connection = connectionOf(run);
    const { record } = step;
    if (this.items.length === 0 && !step.isStored) return run.save(step, { ...succeeded(null), awaits: this.job.name });
    if (record.redo) return this.redo(run, step);
    if (!record.launched) return this.launch(run, step, step.isStored ? await readChildren(connection, record) : []);
    if (await hasOpenChild(connection, record)) return record.watched ? undefined : run.save(step, { watched: true });

    const children = await readChildren(connection, record);
    const failures = record.failFast ? children.filter(({ state }) => state !== 'Succeeded') : [];
    // Those that were cancelled for the first have ended after it.
    const [first] = failures.sort(
      (a, b) => Number(b.state === 'Failed') - Number(a.state === 'Failed') || a.endedAt! - b.endedAt!,
    );
    this.ended = children;
    await run.save(step, { watched: false, ...(first ? failed(errorOf(first)) : succeeded(null)) });
  }

  async read(run: Run, { record }: Step): Promise<unknown> {
    const children = this.ended ?? (record.total > 0 ? await readChildren(connectionOf(run), record) : []);
    this.ended = undefined;
    const values: unknown[] = [];
    for (const child of children) {
      if (child.state !== 'Succeeded') {
        values.push({ status: 'rejected', reason: new StepFailedError(record.name, errorOf(child)) });
        continue;
      }
      try {
        const value = this.job.result && (await parsePayload(this.job.result, parseJson(child.result)));
        values.push(record.failFast ? value : { status: 'fulfilled', value });
      } catch (cause) {
        const problem = `${this.subject}: the stored result of its child ${child.id} does not pass the schema`;
        return run.end({ kind: 'threw', error: new ValidationError(problem, { cause }) });
      }
    }
    return this.kind === 'run' ? values[0] : values;
  }

  /**
   * After an operator's retry, runs the children that did not succeed again, under their own ids. The step keeps `redo`
   * until all are open, so that the next run goes on after a crash, and so that fail-fast does not cancel them meanwhile.
   */
  private async redo(run: Run, step: Step): Promise<void> {
    const connection = connectionOf(run);
    const { connections, announce } = run.services;
    const { state, note } = await readStoredStep(connection, step.record);
    const unfinished = { watched: true, result: note ? JSON.stringify(note) : null };
    // The open children of a step that has not ended may be on their way to being cancelled.
    if (state === 'Waiting' && (await hasOpenChild(connection, step.record)))
      return step.record.watched ? undefined : run.save(step, unfinished);
    if (!this.hasSameItems(run, step)) return;

    const children = await readChildren(connection, step.record);
    const hasHadRetry = ({ state, endedAt }: ChildRow): boolean =>
      state === 'Failed' && endedAt! > (note?.retriedAt ?? Infinity);
    const hasFailedAgain = this.failFast && children.some(hasHadRetry);
    const lost = children.filter((child) => child.state !== 'Succeeded' && !hasHadRetry(child));
    for (const batch of slices(hasFailedAgain ? [] : lost, REVIVE_BATCH)) {
      if (run.isCalledOff) return;
      const revived = await connections.transaction((inTransaction) => reviveChildren(inTransaction, run.claim, batch));
      if (!revived) return run.onLost();
      announce(new Set(revived.streams));
      // A workflow that was written anew would repeat the steps that it had finished, so its failure stands.
      const gone = this.hasWorkflowChildren ? [] : revived.gone;
      if (gone.length === 0) continue;
      const ordinals = gone.map(({ ordinal }) => ordinal);
      const sealed = await this.seal(run, ordinals).catch((error: unknown) => run.end({ kind: 'threw', error }));
      if (!sealed) return;
      const messages = sealed.map((message, n) => ({ ...message, id: gone[n]!.id }));
      await this.write(run, step, messages, unfinished, [
        ...gone.map(({ id }) => childReopened(id)),
        ...gone.map(({ id }) => remove('cancel_request', { message_id: id })),
      ]);
    }
    // While `redo` was set, a check passed over the failures of children. And if none was revived, none will ask for one.
    const writes = [requestCheck(step.record.id)];
    await run.save(step, { redo: false, result: null, watched: true, awaits: this.job.name }, { writes });
    if (!step.record.launched) await this.launch(run, step, children);
  }

  /** Writes a child for each item that has none. */
  private async launch(run: Run, step: Step, existing: readonly ChildRow[]): Promise<void> {
    const { items, job, failFast } = this;
    const { record } = step;
    if (!this.hasSameItems(run, step)) return;
    const kept = new Set(existing.map(({ ordinal }) => ordinal));
    const batches = slices(
      [...items.keys()].filter((ordinal) => !kept.has(ordinal)),
      LAUNCH_BATCH,
    );
    let first: NewMessage[];
    try {
      // All are checked before any is written. Only one batch is kept in memory.
      first = await this.seal(run, batches[0] ?? []);
      for (const ordinals of batches.slice(1)) await this.seal(run, ordinals);
    } catch (error) {
      return run.end({ kind: 'threw', error });
    }

    if (first[0] && (await waitsBehindParent(run, first[0]))) {
      const problem = `${this.subject}: its children would wait for ever behind the workflow, which holds their orderingKey`;
      return run.end({ kind: 'threw', error: new ValidationError(`${problem}. Give them another key or stream.`) });
    }

    const begun = { total: items.length, awaits: job.name, failFast, watched: true };
    if (batches.length === 0) await run.save(step, { ...begun, launched: true });
    for (const [index, ordinals] of batches.entries()) {
      if (run.isCalledOff) return;
      const messages = index === 0 ? first : await this.seal(run, ordinals);
      const rows = messages.map(({ id }, n) => ({
        id,
        workflow_id: record.workflowId,
        step_id: record.id,
        ordinal: ordinals[n]!,
        state: 'Open',
      }));
      const changes = { ...begun, launched: index === batches.length - 1 };
      await this.write(run, step, messages, changes, [{ action: 'insert', table: 'workflow_child', rows }]);
    }
  }

  /** Ends the run if the function has given another number of items than before. */
  private hasSameItems(run: Run, { isStored, record }: Step): boolean {
    if (!isStored || record.total === this.items.length) return true;
    const problem = `${this.subject}: it had ${record.total} items and now has ${this.items.length}.`;
    run.end({ kind: 'threw', error: new MessagingError(`${problem} Take the items from a step.`) });
    return false;
  }

  /** Commits children together with these changes to the step, and with the workflow's records of them. */
  private async write(
    run: Run,
    step: Step,
    children: NewMessage[],
    changes: Partial<StepRecord>,
    writes: readonly Write[],
  ): Promise<void> {
    const save: Save = async (store, session, sealed, notifications) => {
      const messages = sealed.map((message) => addExtras(message, { step: step.record.id }));
      await store.connections.in(session).admit?.(messages);
      await run.save(step, changes, { writes, messages });
      notifications.add(messages[0]!.stream);
      return messages.map(({ id }) => id);
    };
    await writeMessages(new Writer(run.services.outbox, 'autocommit'), children, save);
  }

  private seal({ services, attempt }: Run, ordinals: readonly number[]): Promise<NewMessage[]> {
    const { job, items, kind, subject } = this;
    const options = Object.keys(this.options).length > 0 ? this.options : undefined;
    const { settings } = services;
    return Promise.all(
      ordinals.map((n) =>
        sealJob(job, items[n], options, settings, attempt.scope, kind === 'map' ? `${subject}, item ${n}` : subject),
      ),
    );
  }
}

function connectionOf({ services }: Run): Connection {
  return services.connections.in('autocommit');
}

async function waitsBehindParent(run: Run, { stream, orderingKey }: NewMessage): Promise<boolean> {
  const { claim } = run;
  if (orderingKey === null || !claim.row.ordered || stream !== claim.stream) return false;
  return (await orderingKeyOf(connectionOf(run), claim.id)) === orderingKey;
}

function errorOf({ id, error }: ChildRow): ErrorInfo {
  return (
    (parseJson(error) as ErrorInfo | undefined) ?? { name: 'CancelledError', message: `The child ${id} was cancelled.` }
  );
}
