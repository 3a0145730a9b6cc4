import { defineJob, defineMessage, type PayloadOf } from 'typeorm-outbox';
import { z } from 'zod';

export const UserRegistered = defineMessage('user.registered', { schema: z.object({ email: z.email() }) });
export type UserRegistered = PayloadOf<typeof UserRegistered>;

export const AskForFeedback = defineJob<{ email: string }>('user.ask-for-feedback');

export const ReportUsers = defineJob('user.report');
