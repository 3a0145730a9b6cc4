import type { AdminExtension } from '../admin/extension';
import { ownDefinition, type Route } from '../handlers/registry';
import type { StorageExtension } from '../storage/extensions';
import type { FeatureServices, RouteHooks, WorkerExtension } from '../worker/extension';
import { requestChecks } from './check-requests';
import { childEffects } from './child-effects';
import { dependantsOf, forgetInWorkflows, quotingNotices } from './dependants';
import { readWorkflowDetails, withWaits } from './details';
import { WorkflowExecutor } from './executor';
import { reviewRetry } from './retry-review';
import type { WorkflowServices } from './services';
import { WORKFLOW_TABLES } from './tables';
import { Waker } from './waker';

declare module '../storage/selection-fields' {
  interface Selection {
    /** Only workflows that have begun a step. */
    readonly workflow?: true;
    /** Only the children of this workflow. */
    readonly parentId?: string;
  }
}

const storage: StorageExtension = {
  tables: WORKFLOW_TABLES,
  // The rows that lead to unfinished children outlive a deleted workflow, until a worker has cancelled those children.
  attachments: [
    { table: 'workflow_step', by: 'workflow_id', where: () => `t.watched = '0'` },
    { table: 'workflow_child', by: 'workflow_id', where: () => `t.state <> 'Open'` },
    { table: 'workflow_signal', by: 'workflow_id' },
  ],
  onChanges: requestChecks,
  select: (sql, id, { workflow, parentId }) => [
    workflow && `${id} IN (SELECT w.workflow_id FROM ${sql.scan('workflow_step', 'w', 'background')})`,
    parentId &&
      `${id} IN (SELECT c.id FROM ${sql.lookup('workflow_child', 'c', 'background')}
        WHERE c.workflow_id = ${sql.value('id', parentId)})`,
  ],
  // A workflow that has waited three days for a signal was not late.
  countsAsLag: (sql, id) =>
    `(SELECT w.workflow_id FROM ${sql.lookup('workflow_step', 'w', 'background')} WHERE w.workflow_id = ${id}
      ORDER BY w.workflow_id ${sql.first(1)}) IS NULL`,
};

/** Runs workflows. Any job may be a workflow's child, so a worker that runs only jobs takes part too. */
function worker(given: FeatureServices): WorkerExtension {
  const jobs = [...given.registry.routes.values()].filter(({ definition }) => definition.kind === 'job');
  const isWorkflow = (route: Route): boolean => ownDefinition(route)!.isWorkflow === true;
  const waker = new Waker(given, jobs.some(isWorkflow));
  const services: WorkflowServices = { ...given, isStopping: false };
  const executor = new WorkflowExecutor(services, waker);

  const ofJob: RouteHooks = { settle: (claim, verdict, completion) => childEffects(waker, claim, verdict, completion) };
  const ofWorkflow: RouteHooks = {
    plan: (plan, claim) => ({ ...plan, around: executor.around(claim) }),
    settle(claim, verdict, completion) {
      const all = [executor.effectsOf(claim), childEffects(waker, claim, verdict, completion)];
      return {
        writes: all.flatMap((effects) => effects?.writes ?? []),
        after: () => all.forEach((effects) => effects?.after?.()),
      };
    },
  };
  return {
    tasks: waker.tasks,
    hooks: new Map(jobs.map((route) => [route, isWorkflow(route) ? ofWorkflow : ofJob])),
    onStopping() {
      services.isStopping = true;
    },
  };
}

function admin(): AdminExtension {
  return {
    details: readWorkflowDetails,
    summaries: withWaits,
    reviewRetry,
    erasure: { dependantsOf, quotersOf: quotingNotices, forget: forgetInWorkflows },
  };
}

/** Functions whose steps are stored, so that they go on after a wait or a crash. */
export const workflows = { storage, worker, admin };
