import { Inject, Injectable } from '@nestjs/common';
import { Job, MessageHandler, RecurringJob } from 'typeorm-outbox';
import type { HandlerContext, IJob, IMessageHandler, JobContext, Message } from 'typeorm-outbox';
import { AskForFeedback, ReportUsers, UserRegistered } from './contracts.js';
import { Mailer } from './mailer.js';
import { User } from './user.entity.js';

@Injectable()
@MessageHandler(UserRegistered, { transactional: true })
export class WelcomeHandler implements IMessageHandler<Message<UserRegistered>> {
  constructor(@Inject(Mailer) private readonly mailer: Mailer) {}

  async handle({ payload: { email } }: Message<UserRegistered>, { manager, jobs }: HandlerContext): Promise<void> {
    // These two happen exactly once. The mail is outside the database, so a crash can repeat it.
    await manager.update(User, { email }, { status: 'welcomed' });
    await jobs.schedule(AskForFeedback, { email }, { delay: '24h' });
    await this.mailer.send(email, 'Welcome');
  }
}

@Injectable()
@Job(AskForFeedback)
export class AskForFeedbackJob implements IJob<{ email: string }> {
  constructor(@Inject(Mailer) private readonly mailer: Mailer) {}

  execute({ email }: { email: string }): Promise<void> {
    return this.mailer.send(email, 'How was your first day?');
  }
}

@Injectable()
@RecurringJob(ReportUsers, { cron: '0 2 * * *' })
export class ReportUsersJob implements IJob {
  constructor(@Inject(Mailer) private readonly mailer: Mailer) {}

  async execute(_params: undefined, { manager, scheduledAt }: JobContext): Promise<void> {
    await this.mailer.send('team@example.com', `Users at ${scheduledAt.toISOString()}: ${await manager.count(User)}`);
  }
}
