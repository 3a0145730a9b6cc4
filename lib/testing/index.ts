export type { DrainOptions, DrainResult } from './attempt-log';
export { HandlerFailures, type HandlerFailure } from './handler-failures';
export type { RecordedMessage, RecordedSignal } from './memory-store';
export { createRecorder, type Recorder, type RecorderOptions } from './recorder';
export { runBatch } from './run-batch';
export { runHandler, runJob } from './run-handler';
export type {
  HandlerUnderTest,
  RunFailureOptions,
  RunJobOptions,
  RunOptions,
  RunResult,
  BatchItem,
  RunBatchOptions,
  RunBatchResult,
  RunJobResult,
} from './run-options';
export { createTestKit, type EnqueuedMessage, type TestKit } from './test-kit';
