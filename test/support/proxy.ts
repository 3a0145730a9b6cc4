import { once } from 'node:events';
import net from 'node:net';
import { flavourOf, isMssqlUrl } from '../launcher';

/** Text matches as UTF-8 (PostgreSQL) or UTF-16 (SQL Server), case included. Encrypted traffic matches nothing. */
export type Bytes = string | Buffer;
export type Trigger = Bytes | ((chunk: Buffer) => boolean);
export type Selector = (connection: ProxiedConnection) => boolean;

export interface ProxiedConnection {
  /** Something was dropped, so the stream cannot be resumed. */
  readonly damaged: boolean;
  /** Looks at the first 64 KiB and the latest 64 KiB or more that the client sent. */
  hasSent(bytes: Bytes): boolean;
}

const REMEMBERED_BYTES = 64 * 1024;
const TDS = { headerBytes: 8, transactionRequest: 0x0e, commit: 7 };

/** Selects the connections whose client has sent these bytes, as in `proxy.cut(sent('LISTEN'))`. */
export function sent(bytes: Bytes): Selector {
  return (connection) => connection.hasSent(bytes);
}

/** A driver's commit. The text 'COMMIT' would also match READ COMMITTED, and SQL Server's driver sends no text. */
export function COMMIT(chunk: Buffer): boolean {
  // MySQL's text has nothing after it, but the next statement of a batch.
  if (/[^ ]COMMIT(;\n|$)/.test(chunk.toString('latin1'))) return true;
  if (chunk[0] !== TDS.transactionRequest || chunk.length < TDS.headerBytes + 4) return chunk.includes('COMMIT\0');
  return chunk[TDS.headerBytes + chunk.readUInt32LE(TDS.headerBytes)] === TDS.commit;
}

const encodings = (bytes: Bytes): Buffer[] =>
  typeof bytes === 'string' ? [Buffer.from(bytes), Buffer.from(bytes, 'utf16le')] : [bytes];

/** Runs actions in order, each no sooner than its delay. */
class Lane {
  private readonly waiting: { due: number; action: () => void }[] = [];
  private timer?: NodeJS.Timeout;

  push(delay: number, action: () => void): void {
    this.waiting.push({ due: performance.now() + delay, action });
    if (this.waiting.length === 1) this.advance();
  }

  clear(): void {
    clearTimeout(this.timer);
    this.waiting.length = 0;
  }

  private advance(): void {
    while (this.waiting[0] && this.waiting[0].due <= performance.now()) this.waiting.shift()?.action();
    if (this.waiting[0]) this.timer = setTimeout(() => this.advance(), this.waiting[0].due - performance.now());
  }
}

/** One client's socket and its socket to the server. */
class Link implements ProxiedConnection {
  /** Nothing passes either way, not even a close. */
  silent = false;
  damaged = false;
  /** The server has said nothing since the client connected or last sent something. */
  awaitsReply = true;
  /** Takes the place of the server's next reply. */
  onReply?: () => void;
  readonly toServer = new Lane();
  readonly toClient = new Lane();
  private head = Buffer.alloc(0);
  private tail = Buffer.alloc(0);

  constructor(
    readonly client: net.Socket,
    readonly server: net.Socket,
  ) {}

  remember(chunk: Buffer): void {
    if (this.head.length < REMEMBERED_BYTES) this.head = Buffer.concat([this.head, chunk]);
    this.tail = Buffer.concat([this.tail.subarray(-REMEMBERED_BYTES), chunk]);
  }

  hasSent(bytes: Bytes): boolean {
    return encodings(bytes).some((needle) => this.head.includes(needle) || this.tail.includes(needle));
  }

  /** Whether the chunk just remembered completes the trigger, which may have begun in an earlier one. */
  completes(trigger: Trigger, chunk: Buffer): boolean {
    if (typeof trigger === 'function') return trigger(chunk);
    return encodings(trigger).some((needle) => this.tail.includes(needle, 1 - chunk.length - needle.length));
  }

  destroy(): void {
    this.toServer.clear();
    this.toClient.clear();
    this.client.destroy();
    this.server.destroy();
  }
}

interface Trap {
  trigger: Trigger;
  select: Selector;
  spring(link: Link): void;
}

const all: Selector = () => true;

/** A loopback TCP proxy that breaks the network between a client and the test database. */
export class DatabaseProxy {
  /** The database's URL, through the proxy. */
  url = '';
  /** Connections attempted so far, refused ones included. */
  attempts = 0;
  private readonly listener = net.createServer({ allowHalfOpen: true, noDelay: true }, (client) => this.accept(client));
  private readonly links = new Set<Link>();
  private readonly traps = new Set<Trap>();
  private newConnections: 'pass' | 'refuse' | 'blackhole' = 'pass';
  private delayMs = 0;

  private constructor(private target: { host: string; port: number }) {}

  static async start(databaseUrl: string): Promise<DatabaseProxy> {
    const url = new URL(databaseUrl);
    const port = Number(url.port || (isMssqlUrl(databaseUrl) ? 1433 : flavourOf(databaseUrl) ? 3306 : 5432));
    const proxy = new DatabaseProxy({ host: url.hostname.replace(/^\[|\]$/g, ''), port });
    await once(proxy.listener.listen(0, '127.0.0.1'), 'listening');
    url.host = `127.0.0.1:${(proxy.listener.address() as net.AddressInfo).port}`;
    proxy.url = url.href;
    return proxy;
  }

  /** Sends new connections to another port of the same host. Open ones stay where they are. */
  redirect(databaseUrl: string): void {
    this.target = { ...this.target, port: Number(new URL(databaseUrl).port) };
  }

  /** The number of open connections. */
  count(select = all): number {
    return [...this.links].filter(select).length;
  }

  /** Whether the client of any open connection is waiting for the server to answer. */
  awaitsReply(): boolean {
    return [...this.links].some((link) => link.awaitsReply);
  }

  /** Destroys open connections, and returns how many. */
  cut(select = all): number {
    const links = [...this.links].filter(select);
    for (const link of links) this.destroy(link);
    return links.length;
  }

  /**
   * Silently drops the traffic of open connections and keeps their sockets open. Returns how many.
   * With no selector it also swallows new connections, until `heal()`.
   */
  blackhole(select?: Selector): number {
    if (!select) this.newConnections = 'blackhole';
    const links = [...this.links].filter(select ?? all);
    for (const link of links) link.silent = true;
    return links.length;
  }

  /** Delays each direction, so a round trip takes twice this much longer. */
  delay(ms: number): void {
    this.delayMs = ms;
  }

  /** Resets new connections. Open ones go on: `cut()` them too for an outage. */
  refuse(): void {
    this.newConnections = 'refuse';
  }

  /** Once: the server gets the trigger and answers, and the client is cut off instead. Resolves at that moment. */
  cutAfter(trigger: Trigger, select = all): Promise<void> {
    return this.trap(trigger, select, (link) => this.destroy(link));
  }

  /** As `cutAfter`, but the connection stays open and silent. */
  dropAfter(trigger: Trigger, select = all): Promise<void> {
    return this.trap(trigger, select, (link) => (link.silent = link.damaged = true));
  }

  /** Ends every fault and disarms the triggers. A connection that lost bytes cannot go on, so it is cut. */
  heal(): void {
    this.newConnections = 'pass';
    this.delayMs = 0;
    this.traps.clear();
    for (const link of this.links) {
      link.onReply = undefined;
      if (link.damaged) this.destroy(link);
      else link.silent = false;
    }
  }

  async close(): Promise<void> {
    const closed = new Promise((resolve) => this.listener.close(resolve));
    this.cut();
    await closed;
  }

  private trap(trigger: Trigger, select: Selector, fault: (link: Link) => void): Promise<void> {
    return new Promise((resolve) => {
      const spring = (link: Link): void => {
        link.onReply = () => {
          link.onReply = undefined;
          fault(link);
          resolve();
        };
      };
      this.traps.add({ trigger, select, spring });
    });
  }

  private accept(client: net.Socket): void {
    this.attempts++;
    client.on('error', () => {}); // 'close' follows.
    if (this.newConnections === 'refuse') return void client.resetAndDestroy();

    const server = net.connect({ ...this.target, allowHalfOpen: true, noDelay: true }).on('error', () => {});
    const link = new Link(client, server);
    link.silent = this.newConnections === 'blackhole';
    this.links.add(link);

    client.on('data', (chunk: Buffer) =>
      this.pass(link, link.toServer, () => {
        link.remember(chunk);
        link.awaitsReply = true;
        const trap = [...this.traps].find(({ trigger, select }) => link.completes(trigger, chunk) && select(link));
        if (trap && this.traps.delete(trap)) trap.spring(link);
        server.write(chunk);
      }),
    );
    server.on('data', (chunk: Buffer) => {
      link.awaitsReply = false;
      if (link.onReply) link.onReply();
      else this.pass(link, link.toClient, () => client.write(chunk));
    });
    this.passClose(link, client, server, link.toServer);
    this.passClose(link, server, client, link.toClient);
  }

  private passClose(link: Link, from: net.Socket, to: net.Socket, lane: Lane): void {
    from.on('end', () => this.pass(link, lane, () => to.end()));
    from.on('close', () => {
      if (to.destroyed) this.destroy(link);
      else this.pass(link, lane, () => to.destroySoon());
    });
  }

  private pass(link: Link, lane: Lane, deliver: () => void): void {
    lane.push(this.delayMs, () => {
      if (link.silent) link.damaged = true;
      else deliver();
    });
  }

  private destroy(link: Link): void {
    this.links.delete(link);
    link.destroy();
  }
}

export async function startProxy(databaseUrl = process.env.DATABASE_URL): Promise<DatabaseProxy> {
  if (!databaseUrl) throw new Error('DATABASE_URL is not set. Run database tests with `npm test -- <path>`.');
  return DatabaseProxy.start(databaseUrl);
}
