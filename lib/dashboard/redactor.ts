import type { DashboardOptions, Redact } from './options';

type Source = Parameters<Redact>[1];

const FAILURE_SUFFIX = ':failed';
const HIDDEN = '[hidden: the redaction hook failed]';

/** Applies the application's hooks. A value whose hook fails is hidden whole. */
export class Redactor {
  constructor(
    private readonly hooks: Pick<DashboardOptions, 'redact' | 'redactMetadata'>,
    private readonly report: (what: string, text: string) => void,
  ) {}

  /** The payload of a failure notice holds the failed message, whose parts the hooks must see under its own type. */
  async payload(value: unknown, source: Source): Promise<unknown> {
    const { message } = Object(value) as { message?: unknown };
    if (!source.type.endsWith(FAILURE_SUFFIX) || typeof message !== 'object' || message === null) {
      return this.apply('redact', value, source);
    }
    const original = { ...source, type: source.type.slice(0, -FAILURE_SUFFIX.length) };
    const parts = message as { payload?: unknown; metadata?: unknown };
    const payload = await this.apply('redact', parts.payload, original);
    const metadata = await this.metadata(parts.metadata, original);
    return { ...(value as object), message: { ...message, payload, metadata } };
  }

  metadata(value: unknown, source: Source): Promise<unknown> {
    return this.apply('redactMetadata', value, source);
  }

  private async apply(name: keyof Redactor['hooks'], value: unknown, { type, tenantId }: Source): Promise<unknown> {
    const hook = this.hooks[name];
    if (!hook || value === undefined) return value;
    try {
      return await hook(value, { type, tenantId });
    } catch (error) {
      // Only the name, since the text may quote the very value that was to be hidden.
      this.report(`${name} hook`, `${error instanceof Error ? error.name : 'An error'} for a value of '${type}'.`);
      return HIDDEN;
    }
  }
}
