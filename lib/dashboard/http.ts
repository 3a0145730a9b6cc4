import type { IncomingMessage, ServerResponse } from 'node:http';
import { CLOCK_HEADER, REQUEST_HEADER } from './protocol';

const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
].join('; ');

const SAFETY_HEADERS = {
  'Content-Security-Policy': POLICY,
  'Cross-Origin-Resource-Policy': 'same-origin',
  // The address may hold a token. `no-referrer` would also blank the Origin of our own requests.
  'Referrer-Policy': 'same-origin',
  'X-Content-Type-Options': 'nosniff',
  'X-Frame-Options': 'DENY',
};

/** A refusal whose text is meant for the operator. */
export class HttpError extends Error {
  constructor(
    readonly status: number,
    message: string,
    readonly more: { readonly headers?: Record<string, string>; readonly detail?: string } = {},
  ) {
    super(message);
  }
}

export interface Reply {
  readonly status?: number;
  readonly type: string;
  readonly body: string;
  readonly headers?: Record<string, string>;
}

export function json(value: unknown): Reply {
  return { type: 'application/json', body: JSON.stringify(value) };
}

export function send(response: ServerResponse, { status = 200, type, body, headers }: Reply): void {
  // A middleware in front of the dashboard, such as a timeout, may have answered already.
  if (response.headersSent) return;
  response.writeHead(status, {
    ...SAFETY_HEADERS,
    'Cache-Control': 'no-store',
    [CLOCK_HEADER]: Date.now(),
    'Content-Type': `${type}; charset=utf-8`,
    'Content-Length': Buffer.byteLength(body),
    ...headers,
  });
  response.end(body);
}

/**
 * Whether a request comes from the dashboard's own page. No form or link can set the dashboard's header. A script on
 * another site can if the application allows CORS, so the origin that the browser reports is checked as well.
 */
export function isOwnRequest({ headers }: IncomingMessage): boolean {
  if (headers[REQUEST_HEADER] === undefined) return false;
  const site = headers['sec-fetch-site'];
  if (site !== undefined) return site === 'same-origin';
  // Browsers send Sec-Fetch-Site only over HTTPS and to loopback, so elsewhere the Origin header decides.
  const { origin } = headers;
  return origin === undefined || (URL.canParse(origin) && new URL(origin).host === headers.host);
}
