export { observeMessaging, type MessagingObserver, type ObserveOptions } from './observe';
export { createTelemetry, type TelemetryOptions } from './telemetry';
