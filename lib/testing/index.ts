export type { DrainOptions, DrainResult } from './attempt-log';
export { HandlerFailures, type HandlerFailure } from './handler-failures';
export type { RecordedMessage } from './memory-store';
export { createRecorder, type Recorder, type RecorderOptions } from './recorder';
export { runHandler, runJob } from './run-handler';
export type { HandlerUnderTest, RunFailureOptions, RunJobOptions, RunOptions, RunResult } from './run-options';
export { createTestKit, type EnqueuedMessage, type TestKit } from './test-kit';
