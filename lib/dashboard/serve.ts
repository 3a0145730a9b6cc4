import { createHash, randomBytes, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { ConfigurationError, type Messaging } from '../index';
import { createDashboard } from './handler';
import type { DashboardOptions } from './options';

const LOOPBACK = '127.0.0.1';

/** The options of {@link serveDashboard}. */
export interface ServeOptions extends Omit<DashboardOptions, 'authorize'> {
  /** The port to listen on, at 127.0.0.1. Default: any free port. */
  port?: number;
}

/** A running dashboard. */
export interface DashboardServer {
  /** The address to open. It holds the token, so whoever has it has access. */
  readonly url: string;
  /** Stops listening and closes the open connections. */
  close(): Promise<void>;
}

/**
 * Serves the dashboard on 127.0.0.1, behind a random token that is new each time. To mount it in your own server, use
 * `createDashboard`.
 *
 * @example
 * ```ts
 * const server = await serveDashboard(messaging, { readOnly: true });
 * console.log(`The dashboard is at ${server.url}`);
 * ```
 */
export async function serveDashboard(messaging: Messaging, options: ServeOptions = {}): Promise<DashboardServer> {
  const { port = 0, ...rest } = options;
  if (!Number.isInteger(port) || port < 0 || port > 65535) {
    throw new ConfigurationError(`The dashboard's port must be a whole number from 0 to 65535, not ${String(port)}.`);
  }
  // The token goes in the path, because a cookie would also be sent to every other port of this host.
  const token = randomBytes(24).toString('hex');
  const authorize: DashboardOptions['authorize'] = ({ url = '' }) =>
    timingSafeEqual(digest(url.split(/[/?]/)[1] ?? ''), digest(token));
  const server = createServer(createDashboard(messaging, { ...rest, authorize }));
  try {
    await once(server.listen(port, LOOPBACK), 'listening');
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    const reason = code === 'EADDRINUSE' ? 'it is in use. Choose another.' : message;
    throw new ConfigurationError(`The dashboard cannot listen on port ${port}: ${reason}`, { cause: error });
  }
  return {
    url: `http://${LOOPBACK}:${(server.address() as AddressInfo).port}/${token}/`,
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        server.closeAllConnections();
      }),
  };
}

function digest(text: string): Buffer {
  return createHash('sha256').update(text).digest();
}
