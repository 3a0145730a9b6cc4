import type { ErrorInfo } from '../contracts/error-info';
import type { Change } from './change';
import type { FinalState } from '../contracts/message';
import type { Unfinished } from './message';
import { advanceKey } from './ordering';

export interface FinishOptions {
  readonly state: FinalState;
  readonly attempts: number;
  /** `error` and `blocksKey` count only if the state is Failed. */
  readonly error?: ErrorInfo | null;
  readonly blocksKey?: boolean;
}

/** Ends a message. The next of its ordering key may then run, unless this is a failure that blocks the key. */
export function finish({ id, stream, type, orderingKey }: Unfinished, options: FinishOptions): Change[] {
  const { state, attempts } = options;
  const error = state === 'Failed' ? (options.error ?? null) : null;
  const blocksKey = state === 'Failed' && options.blocksKey ? orderingKey : null;
  return [
    { kind: 'finish', id, stream, type, state, attempts, error, blocksKey },
    ...(blocksKey === null ? advanceKey(stream, orderingKey) : []),
  ];
}
