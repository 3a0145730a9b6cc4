import { ConfigurationError, type LiveInstance, type Logger, type Messaging } from '../index';

/** Tells a test of due messages that its host cannot run, which a drain would otherwise pass over in silence. */
export class UnhandledCheck {
  /**
   * The problems that the test has been warned of, or has allowed. Their messages still wait at every later drain, and
   * are not reported again.
   */
  private readonly known = new Set<string>();
  private own: LiveInstance | undefined;

  constructor(
    private readonly messaging: Messaging,
    private readonly logger: Logger,
  ) {}

  /**
   * Reads which types and streams the started host handles. Call it before the clock moves, because a jump makes the
   * host's heartbeat look old, and the host is then no longer listed as live.
   */
  async prepare(): Promise<void> {
    const ownId = this.messaging.status()?.instanceId;
    this.own ??= (await this.messaging.admin.instances()).find(({ instanceId }) => instanceId === ownId);
  }

  /**
   * Reports due messages that this host cannot run. It throws if the drain ran nothing at all. Otherwise it only warns,
   * because a test may have no interest in running what its handlers enqueue.
   */
  async check(wasIdle: boolean, isAllowed: boolean): Promise<void> {
    const problems = (await this.find()).filter((problem) => !this.known.has(problem));
    if (problems.length > 0 && !isAllowed) {
      const text = `${problems.join(' ')} If the test expects that, pass { allowUnhandled: true }.`;
      if (wasIdle) throw new ConfigurationError(`Nothing ran. ${text}`);
      this.logger.warn(text);
    }
    for (const problem of problems) this.known.add(problem);
  }

  clear(): void {
    this.known.clear();
  }

  private async find(): Promise<string[]> {
    const { own } = this;
    if (!own) return [];
    return (await this.messaging.admin.depth()).flatMap(({ stream, type, due, paused }) => {
      if (due === 0 || paused) return [];
      if (!own.types.includes(type)) return `'${type}' is due, but has no handler here: add it to 'handlers'.`;
      if (Object.hasOwn(own.consumers, stream)) return [];
      return `'${type}' is due in the stream '${stream}', which has no consumer here: add it to 'consumers'.`;
    });
  }
}
