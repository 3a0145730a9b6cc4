import type { Admin, ErrorInfo, FailureGroup, MessageSummary, Progress, SignalInfo, StepInfo } from '../index';
import type { DashboardOptions, Redact } from './options';
import { copiedTypes, FailedChildren, FAILURE_SUFFIX } from './origins';
import type { ShownMessage } from './protocol';

/**
 * What a value is, and which message types it may have come from. A hook is called once for each of `types`, each time
 * on its own previous result.
 */
type Source = Omit<Parameters<Redact>[1], 'type'> & { readonly types: readonly string[] };

const HIDDEN = '[hidden: the redaction hook failed]';
const WITHHELD = '[hidden: the dashboard has no redactError hook]';

/** Applies the application's redaction hooks to what the server sends. If a hook fails, the whole value is hidden. */
export class Redactor {
  private readonly failedChildren: FailedChildren | undefined;

  constructor(
    admin: Admin,
    private readonly hooks: Pick<DashboardOptions, 'redact' | 'redactMetadata' | 'redactError'>,
    private readonly report: (what: string, text: string) => void,
  ) {
    this.failedChildren = this.hidesErrors ? new FailedChildren(admin) : undefined;
  }

  get hidesErrors(): boolean {
    return this.hooks.redactError !== undefined;
  }

  /** The parameters of a schedule. */
  params(value: unknown, jobType: string, tenantId: string | undefined): Promise<unknown> {
    return this.apply('redact', value, { types: [jobType], tenantId });
  }

  /** A message as a list shows it, with the text of its error redacted. */
  async summary(message: MessageSummary): Promise<MessageSummary> {
    const { id, type, tenantId, error } = message;
    if (!error) return message;
    const source = await this.sourceOfError(id, error, { types: copiedTypes(type), tenantId });
    return { ...message, error: await this.error(error, source) };
  }

  /**
   * The text to show for a group of failures. The group's own text has its ids and numbers masked, which could break up
   * a pattern that the hook looks for and leave the rest in sight. So the hook is given the real texts of the group's
   * examples. If it changes one, as it may for only one tenant, the group shows that redacted text.
   */
  async failureText({ type, errorName, errorMessage, examples = [] }: FailureGroup): Promise<string> {
    for (const { id, tenantId, errorMessage: text } of examples) {
      const error = { name: errorName, message: text };
      const source = await this.sourceOfError(id, error, { types: copiedTypes(type), tenantId });
      const shown = await this.errorText(text, source);
      if (shown !== text) return shown;
    }
    return errorMessage;
  }

  /** A message as its own page shows it. `allSteps` includes the steps that the page leaves out. */
  async details(message: ShownMessage, allSteps: readonly StepInfo[] | undefined): Promise<ShownMessage> {
    const { type, tenantId, eventId, error, result, progress, steps, waitingFor, signals } = message;
    const source = { types: copiedTypes(type, eventId !== undefined), tenantId };
    const ofErrors = {
      types: [...((await this.failedChildren?.ofSteps(allSteps)) ?? []), ...copiedTypes(type)],
      tenantId,
    };
    const signal = async (sent: SignalInfo): Promise<SignalInfo> => ({
      ...sent,
      payload: await this.apply('redact', sent.payload, { ...source, part: 'signal', name: sent.name }),
    });
    return {
      ...message,
      payload: await (type.endsWith(FAILURE_SUFFIX)
        ? this.failurePayload(message.payload, type, tenantId)
        : this.apply('redact', message.payload, source)),
      metadata: await this.apply('redactMetadata', message.metadata, source),
      error: error && (await this.error(error, ofErrors)),
      errors: await Promise.all(message.errors.map((error) => this.error(error, ofErrors))),
      result: await this.apply('redact', result, { ...source, part: 'result' }),
      progress: progress && (await this.progress(progress, source)),
      steps: steps && (await Promise.all(steps.map((step) => this.step(step, source)))),
      waitingFor: waitingFor && (await Promise.all(waitingFor.map((step) => this.step(step, source)))),
      signals: signals && (await Promise.all(signals.map(signal))),
    };
  }

  /**
   * Redacts the payload of a MessageFailed. It holds the message that failed, whose parts the hooks must see under that
   * message's type.
   */
  private async failurePayload(value: unknown, type: string, tenantId: string | undefined): Promise<unknown> {
    const { message, error } = Object(value) as { message?: unknown; error?: ErrorInfo };
    if (typeof message !== 'object' || message === null) {
      return this.apply('redact', value, { types: copiedTypes(type), tenantId });
    }
    const failed = message as { id: string; eventId?: string; payload?: unknown; metadata?: unknown };
    const failedType = type.slice(0, -FAILURE_SUFFIX.length);
    const source = { types: copiedTypes(failedType, failed.eventId !== undefined), tenantId };
    const payload = await this.apply('redact', failed.payload, source);
    const metadata = await this.apply('redactMetadata', failed.metadata, source);
    return {
      ...(value as object),
      message: { ...message, payload, metadata },
      error: error && (await this.error(error, await this.sourceOfError(failed.id, error, source))),
    };
  }

  /**
   * A step may hold a copy of a signal's payload or of a child's error. The hooks are told that this is what they get.
   */
  private async step(step: StepInfo, source: Source): Promise<StepInfo> {
    const { name, signal, children, result, error } = step;
    const part = signal === undefined ? ({ part: 'step', name } as const) : ({ part: 'signal', name: signal } as const);
    const ofChildren = children ? [...((await this.failedChildren?.ofSteps([step])) ?? []), children.type] : [];
    return {
      ...step,
      result: await this.apply('redact', result, { ...source, ...part }),
      error: error && (await this.error(error, { ...source, types: [...ofChildren, ...source.types] })),
    };
  }

  /**
   * The text of progress is free text, in which a hook that goes by field names finds nothing. So it also goes through
   * `redactError`.
   */
  private async progress(progress: Progress, given: Source): Promise<Progress> {
    const source = { ...given, part: 'progress' } as const;
    const shown = await this.apply('redact', progress, source);
    const fields: Record<string, unknown> = typeof shown === 'string' ? { text: shown } : Object(shown);
    const { done, total, text } = fields;
    return {
      done: typeof done === 'number' ? done : undefined,
      total: typeof total === 'number' ? total : undefined,
      text: typeof text === 'string' ? await this.errorText(text, source) : undefined,
    };
  }

  private async sourceOfError(id: string, error: ErrorInfo, own: Source): Promise<Source> {
    return { ...own, types: [...((await this.failedChildren?.ofMessage(id, error)) ?? []), ...own.types] };
  }

  /**
   * Redacts an error. If the application redacts values but not errors, the text of causes and members is withheld: a
   * cause may quote the very payload that the outer error was worded to keep out of sight.
   */
  private async error<T extends ErrorInfo>(error: T, source: Source, isNested = false): Promise<T> {
    // The error in a MessageFailed comes from a stored payload, which may be damaged.
    if (typeof error?.message !== 'string') return error;
    const { redact, redactMetadata, redactError } = this.hooks;
    const { message, stack, cause, errors } = error;
    const isWithheld = isNested && !redactError && (redact ?? redactMetadata) !== undefined;
    const nested = (inner: ErrorInfo): Promise<ErrorInfo> => this.error(inner, source, true);
    return {
      ...error,
      message: isWithheld ? WITHHELD : await this.errorText(message, source),
      stack: isWithheld || stack === undefined ? undefined : await this.errorText(stack, source),
      cause: cause && (await nested(cause)),
      errors: Array.isArray(errors) ? await Promise.all(errors.map(nested)) : undefined,
    };
  }

  private async errorText(text: string, source: Source): Promise<string> {
    const shown = await this.apply('redactError', text, source);
    return typeof shown === 'string' ? shown : HIDDEN;
  }

  private async apply(hookName: keyof Redactor['hooks'], value: unknown, source: Source): Promise<unknown> {
    const { types, tenantId, part, name } = source;
    const hook = this.hooks[hookName] as Redact | undefined;
    let shown = value;
    for (const type of new Set(types)) {
      if (!hook || shown === undefined) break;
      try {
        shown = await hook(shown, { type, tenantId, ...(part && { part }), ...(name !== undefined && { name }) });
      } catch (error) {
        // Only the error's name is logged, because its text may quote the very value that was to be hidden.
        const errorName = error instanceof Error ? error.name : 'An error';
        this.report(`${hookName} hook`, `${errorName} for a value of '${type}'.`);
        return HIDDEN;
      }
    }
    return shown;
  }
}
