export type { Admin } from './admin/admin';
export type { Health, HealthOptions, HealthProblem, HealthWarning } from './admin/health';
export type * from './admin/message-contract';
export { WaitTimeoutError } from './admin/wait';
export type * from './admin/report-contract';
export type {
  Definition,
  DefinitionOptions,
  EventDefinition,
  EventOptions,
  FailureDefinition,
  InputOf,
  JobDefinition,
  MessageDefinition,
  PayloadOf,
  PayloadSchema,
  ResultOf,
  SignalDefinition,
  SubscriptionDefinition,
  WorkflowDefinition,
} from './contracts/definition';
export type { Duration } from './contracts/duration';
export type { EraseFilter, EraseOptions, EraseResult } from './contracts/erase';
export type { ErrorInfo } from './contracts/error-info';
export {
  ConfigurationError,
  JobFailedError,
  MessagingError,
  NoTransactionError,
  SchemaError,
  StepFailedError,
  ValidationError,
} from './contracts/errors';
export type { MessagingEvent } from './contracts/events';
export type {
  BatchContext,
  BatchOptions,
  ErrorHook,
  FailedAttempt,
  HandlerContext,
  HandlerOptions,
  IBatchHandler,
  IJob,
  IMessageHandler,
  JobContext,
  MessagingTelemetry,
  Middleware,
  Progress,
  Resolver,
  SnoozeOptions,
  TraceCarrier,
} from './contracts/handler';
export type { Identifier } from './contracts/identifier';
export type {
  Continuation,
  IJobScheduler,
  JobScheduler,
  MisfirePolicy,
  RecurrenceOptions,
  RecurringFilter,
  RecurringSchedule,
  ScheduleItem,
  ScheduleOptions,
  SignalTarget,
} from './contracts/jobs';
export type { Logger } from './contracts/logger';
export type {
  CancelResult,
  Delivery,
  FinalState,
  JsonValue,
  Message,
  MessageFailed,
  MessageState,
  Metadata,
} from './contracts/message';
export type {
  ConsumerOptions,
  HandlerSource,
  Inheritable,
  MessagingConfig,
  MessagingOptions,
  RetentionOptions,
} from './contracts/options';
export type {
  CancelAllResult,
  CancelFilter,
  EnqueueItem,
  EnqueueOptions,
  EnvelopeOptions,
  IEventPublisher,
  IMessageDispatcher,
  IMessageQueue,
  MessageQueue,
  PublishItem,
  PublishOptions,
} from './contracts/queue';
export type { Backoff, RetryOptions } from './contracts/retry';
export type {
  AdminSubscriptions,
  RemoveSubscriptionOptions,
  ReplayOptions,
  SubscriptionInfo,
} from './contracts/subscriptions';
export type * from './contracts/throttles';
export type * from './contracts/workflows';
export { defineMessage } from './enqueue/define-message';
export type { TransactionScope } from './contracts/transaction-scope';
export { defineEvent } from './events/define-event';
export { BatchHandler, batchHandler } from './handlers/batch-declarations';
export { MessageHandler, handler, isHandlerClass } from './handlers/declarations';
export type { HandlerDecorator, HandlerRegistration } from './handlers/declarations';
export { requireHandlerMethods } from './handlers/missing-method';
export { createHost, type Host, type HostOptions, type HostedService, type HostedServiceClass } from './hosting/host';
export { HostedWorker, type HostedWorkerOptions } from './hosting/hosted-worker';
export { JobWorker, type JobWorkerOptions, type JobWorkerState } from './hosting/job-worker';
export { nextOccurrences, type NextOccurrencesOptions } from './jobs/cron';
export { Job, RecurringJob, job, type RecurringOptions } from './jobs/declarations';
export { defineJob, type JobOptions } from './jobs/define-job';
export { bindOptions, type OptionSources } from './messaging/bind-options';
export { Messaging, createMessaging } from './messaging/messaging';
export { messagingMigration, schemaSql, type MigrationOptions, type SchemaSqlOptions } from './messaging/migration';
export type { ResultOptions } from './messaging/result-of';
export { defineThrottle } from './throttles/define-throttle';
export { defineSignal, defineWorkflow, Workflow, workflow } from './workflows/declarations';
export type { WorkerStatus } from './worker/worker';
export { isSnooze, NonRetryableError, RetryAfterError } from './support/handler-errors';
export { currentTenant, withTenant } from './support/scope';
export type { ConsumerStatus } from './worker/consumer-status';
