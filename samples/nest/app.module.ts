import { Module } from '@nestjs/common';
import { TypeOrmModule } from '@nestjs/typeorm';
import { bindOptions, messagingMigration } from 'typeorm-outbox';
import { MessagingModule } from 'typeorm-outbox/nestjs';
import { connectionOptions } from '../common/connection.js';
import { HealthController } from './health.controller.js';
import { Mailer } from './mailer.js';
import { CreateUsers, User } from './user.entity.js';
import { UsersController } from './users.controller.js';
import { AskForFeedbackJob, ReportUsersJob, WelcomeHandler } from './users.handlers.js';

@Module({
  imports: [
    TypeOrmModule.forRootAsync({
      useFactory: () => ({
        ...connectionOptions(),
        entities: [User],
        migrations: [messagingMigration({ to: 3, schema: bindOptions().schema }), CreateUsers],
        migrationsRun: true,
      }),
    }),
    // A worker if MESSAGING_CONSUMERS=default is set, and otherwise a web process.
    MessagingModule.forRootAsync({ useFactory: () => bindOptions() }),
  ],
  controllers: [UsersController, HealthController],
  providers: [Mailer, WelcomeHandler, AskForFeedbackJob, ReportUsersJob],
})
export class AppModule {}
