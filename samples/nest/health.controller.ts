import { Controller, Get, Inject, ServiceUnavailableException } from '@nestjs/common';
import { MessagingHealthIndicator, type MessagingIndicatorResult } from 'typeorm-outbox/nestjs';

/** With Terminus, the method would be `return this.health.check([() => this.indicator.isHealthy()])`. */
@Controller('health')
export class HealthController {
  constructor(@Inject(MessagingHealthIndicator) private readonly indicator: MessagingHealthIndicator) {}

  @Get()
  async check(): Promise<MessagingIndicatorResult> {
    const result = await this.indicator.isHealthy();
    if (result.messaging.status === 'down') throw new ServiceUnavailableException(result);
    return result;
  }
}
