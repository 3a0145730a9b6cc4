import type { FeatureServices } from '../worker/extension';

/** What all workflow runs of one worker share. */
export interface WorkflowServices extends Pick<
  FeatureServices,
  | 'settings'
  | 'reporter'
  | 'connections'
  | 'outbox'
  | 'announce'
  | 'runWriter'
  | 'handlerServices'
  | 'lender'
  | 'refunds'
> {
  /**
   * Set when the worker begins to stop. No step begins after that, so a workflow moves to another worker between two
   * steps.
   */
  isStopping: boolean;
}
