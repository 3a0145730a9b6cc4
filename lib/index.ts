export type { Admin } from './admin/admin';
export type { Health, HealthOptions, HealthProblem } from './admin/health';
export type * from './admin/message-contract';
export { WaitTimeoutError, type FinalState } from './admin/messages';
export type * from './admin/report-contract';
export type { ConsumerStatus } from './consumer/consumer';
export { handler, isHandlerClass, MessageHandler } from './consumer/declarations';
export type { HandlerDecorator, HandlerRegistration } from './consumer/declarations';
export { bindOptions, type OptionSources } from './core/bind-options';
export { defineMessage } from './core/definition';
export type {
  Definition,
  DefinitionOptions,
  FailureDefinition,
  InputOf,
  JobDefinition,
  MessageDefinition,
  PayloadOf,
  PayloadSchema,
} from './core/definition';
export type { Duration } from './core/duration';
export type { ErrorInfo } from './core/error-info';
export { ConfigurationError, MessagingError, NoTransactionError, SchemaError, ValidationError } from './core/errors';
export type { MessagingEvent } from './core/events';
export type { Identifier } from './core/fields';
export type {
  HandlerContext,
  HandlerOptions,
  IJob,
  IMessageHandler,
  JobContext,
  MessagingTelemetry,
  Middleware,
  Resolver,
  TraceCarrier,
} from './core/handler-contract';
export { NonRetryableError, RetryAfterError } from './core/handler-errors';
export type {
  Continuation,
  IJobScheduler,
  MisfirePolicy,
  RecurrenceOptions,
  RecurringFilter,
  RecurringSchedule,
  ScheduleOptions,
} from './core/job-contract';
export type { Logger } from './core/logger';
export type { CancelResult, JsonValue, Message, MessageFailed, MessageState, Metadata } from './core/message';
export type {
  ConsumerOptions,
  HandlerSource,
  MessagingConfig,
  MessagingOptions,
  RetentionOptions,
} from './core/options';
export type {
  EnqueueItem,
  EnqueueOptions,
  EnvelopeOptions,
  IMessageDispatcher,
  IMessageQueue,
} from './core/queue-contract';
export type { Backoff, RetryOptions } from './core/retry';
export { currentTenant, withTenant } from './core/scope';
export { nextOccurrences, type NextOccurrencesOptions } from './jobs/cron';
export { Job, job, RecurringJob, type RecurringOptions } from './jobs/declarations';
export { defineJob, type JobOptions } from './jobs/define-job';
export { createMessaging, Messaging } from './messaging/messaging';
export { messagingMigration, schemaSql, type MigrationOptions, type SchemaSqlOptions } from './messaging/migration';
export type { WorkerStatus } from './messaging/worker';
export type { TransactionScope } from './outbox/writer';
export { createHost, type Host, type HostedService, type HostedServiceClass, type HostOptions } from './workers/host';
export { HostedWorker, type HostedWorkerOptions } from './workers/hosted-worker';
export { JobWorker, type JobWorkerOptions, type JobWorkerState } from './workers/job-worker';
