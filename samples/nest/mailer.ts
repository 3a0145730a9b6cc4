import { Injectable } from '@nestjs/common';

/** Stands for a mail service. */
@Injectable()
export class Mailer {
  async send(to: string, subject: string): Promise<void> {
    console.log(`mail to ${to}: ${subject}`);
  }
}
