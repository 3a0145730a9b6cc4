import { BadRequestException, Body, Controller, Get, Post } from '@nestjs/common';
import { InjectDataSource } from '@nestjs/typeorm';
import type { DataSource } from 'typeorm';
import type { Messaging } from 'typeorm-outbox';
import { InjectMessaging } from 'typeorm-outbox/nestjs';
import { z } from 'zod';
import { UserRegistered } from './contracts.js';
import { User } from './user.entity.js';

@Controller('users')
export class UsersController {
  // tsx emits no decorator metadata. Under `nest build` the types alone are enough.
  constructor(
    @InjectDataSource() private readonly dataSource: DataSource,
    @InjectMessaging() private readonly messaging: Messaging,
  ) {}

  @Post()
  async register(@Body('email') email: string): Promise<void> {
    if (!z.email().max(254).safeParse(email).success) throw new BadRequestException('email must be an address');
    await this.dataSource.transaction(async (tx) => {
      await tx.insert(User, { email, status: 'registered' });
      await this.messaging.queue(tx).enqueue(UserRegistered, { email }, { entityId: email });
    });
  }

  @Get()
  list(): Promise<User[]> {
    return this.dataSource.manager.find(User);
  }
}
