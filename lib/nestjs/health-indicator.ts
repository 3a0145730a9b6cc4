import type { Health, HealthOptions, Messaging } from '../index';

/** The result of a health indicator, as `@nestjs/terminus` reads it. */
export type MessagingIndicatorResult<Key extends string = string> = Record<
  Key,
  { status: 'up' | 'down'; message?: string } & Pick<Health, 'lag'>
>;

/**
 * Gives `messaging.health()` to `@nestjs/terminus`. `MessagingModule` provides one for injection.
 *
 * @example
 * ```ts
 * declare const health: { check(indicators: (() => Promise<object>)[]): Promise<object> }; // HealthCheckService
 * const indicator = new MessagingHealthIndicator(messaging);
 * await health.check([() => indicator.isHealthy()]);
 * ```
 */
export class MessagingHealthIndicator {
  constructor(private readonly messaging: Messaging) {}

  /**
   * If messaging is unhealthy, this resolves with `down` and the reasons. It does not reject, so that the other
   * indicators are still reported.
   */
  async isHealthy<Key extends string = 'messaging'>(
    key: Key = 'messaging' as Key,
    options?: HealthOptions,
  ): Promise<MessagingIndicatorResult<Key>> {
    const { healthy, problems, lag } = await this.messaging.health(options);
    const message = problems.map((problem) => problem.message).join(' ');
    return {
      [key]: healthy ? { status: 'up', lag } : { status: 'down', lag, message },
    } as MessagingIndicatorResult<Key>;
  }
}
