export { MessagingHealthIndicator, type MessagingIndicatorResult } from './health-indicator';
export { MessagingModule } from './messaging-module';
export type { MessagingModuleOptions, MessagingModuleWiring, MessagingOptionsFactory } from './options';
export { getMessagingToken, InjectMessaging } from './tokens';
