import type { MeterProvider, TracerProvider } from '@opentelemetry/api';
import { z } from 'zod';
import { ConfigurationError } from '../index';

const providerOf = <T>(method: string): z.ZodOptional<z.ZodType<T>> =>
  z.custom<T>((value) => typeof Object(value)[method] === 'function', `must have the method ${method}`).optional();

export const tracerProviderOption = providerOf<TracerProvider>('getTracer');
export const meterProviderOption = providerOf<MeterProvider>('getMeter');

export function parseOptions<T>(caller: string, schema: z.ZodType<T>, options: unknown): T {
  const result = schema.safeParse(options);
  if (result.success) return result.data;
  const problems = result.error.issues.map(({ path, message }) => [...path, message].join(': '));
  throw new ConfigurationError(`${caller}: ${problems.join('; ')}`);
}
