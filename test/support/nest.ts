import 'reflect-metadata';
import { Module, type ModuleMetadata } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { TypeOrmModule, type TypeOrmModuleOptions } from '@nestjs/typeorm';
import { dataSourceOptions } from './database';

export function moduleOf(metadata: ModuleMetadata) {
  @Module(metadata)
  class TestModule {}
  return TestModule;
}

export function typeOrm(options: { name?: string; entities?: TypeOrmModuleOptions['entities'] } = {}) {
  return TypeOrmModule.forRoot({ ...dataSourceOptions(), retryAttempts: 1, ...options } as TypeOrmModuleOptions);
}

/** A running Nest application whose log lines are kept. It is closed after the test. */
export async function bootstrap(harness: { onCleanup(cleanup: () => unknown): void }, metadata: ModuleMetadata) {
  const logs: string[] = [];
  const write = (level: string) => (line: unknown) => void logs.push(`${level}: ${line}`);
  const logger = { log: write('log'), warn: write('warn'), error: write('error') };
  const app = await NestFactory.create(moduleOf(metadata), { logger, abortOnError: false });
  let closing: Promise<void> | undefined;
  const close = () => (closing ??= app.close());
  harness.onCleanup(() => close().catch(() => undefined));
  await app.init();
  return { get: app.get.bind(app), close, logs };
}
