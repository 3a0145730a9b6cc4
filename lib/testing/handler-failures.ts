import type { ErrorInfo } from '../index';

/** One attempt that ended in an error. */
export interface HandlerFailure {
  readonly id: string;
  readonly type: string;
  /** If what failed was an attempt of a workflow's step, the name of that step. */
  readonly step?: string;
  readonly attempt: number;
  readonly willRetry: boolean;
  readonly error: ErrorInfo;
}

const MAX_LISTED = 10;

/** What `drain` and `advance` reject with if any attempt failed. Its `cause` has the stack of the first failure. */
export class HandlerFailures extends Error {
  override name = 'HandlerFailures';

  constructor(readonly failures: readonly HandlerFailure[]) {
    const lines = failures.slice(0, MAX_LISTED).map(({ id, type, step, attempt, willRetry, error }) => {
      const nextState = willRetry ? 'will be retried' : 'Failed';
      const where = step === undefined ? '' : ` step '${step}',`;
      return `\n  '${type}' ${id},${where} attempt ${attempt} (${nextState}): ${error.name}: ${error.message}`;
    });
    const attempts = failures.length === 1 ? '1 attempt' : `${failures.length} attempts`;
    super(`${attempts} failed. If the test expects that, pass { allowFailures: true }.${lines.join('')}`, {
      cause: Object.assign(new Error(), failures[0]?.error),
    });
  }
}
