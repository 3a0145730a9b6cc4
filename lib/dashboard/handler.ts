import type { IncomingMessage, ServerResponse } from 'node:http';
import { z } from 'zod';
import { ConfigurationError, SchemaError, ValidationError, type Messaging } from '../index';
import { createActions, createQueries } from './api/index';
import { HttpError, isOwnRequest, json, send, type Reply } from './http';
import { checkOptions, describeIssues, type DashboardOptions } from './options';
import { asset, page } from './page';
import { PAYLOAD_HEADER, type ErrorBody, type Session } from './protocol';
import { Redactor } from './redactor';

/** A Node request handler. It answers every request that it is given, and never throws. */
export type DashboardHandler<Request extends IncomingMessage = IncomingMessage> = (
  request: Request,
  response: ServerResponse,
) => void;

type Endpoint = (input: Record<string, string>, payload?: string) => Promise<unknown>;

/**
 * Makes the dashboard's request handler. It reads only the query string and the headers, never the path or the body, so
 * it can be mounted at any path, before or after a body parser.
 *
 * @example
 * ```ts
 * import { createServer, type IncomingMessage } from 'node:http';
 *
 * declare function isOperator(request: IncomingMessage): Promise<boolean>;
 * const dashboard = createDashboard(messaging, { authorize: isOperator });
 * createServer(dashboard).listen(8080); // With Express: app.use('/outbox', dashboard)
 * ```
 */
export function createDashboard<Request extends IncomingMessage = IncomingMessage>(
  messaging: Messaging,
  options: DashboardOptions<Request>,
): DashboardHandler<Request> {
  if (typeof messaging?.admin !== 'object') {
    throw new ConfigurationError('createDashboard: the first argument must be the result of createMessaging.');
  }
  checkOptions(options);
  const { authorize, readOnly = false, title = 'Outbox', logger = console } = options;
  const { admin } = messaging;
  const report = (what: string, text: string): void => {
    try {
      logger.error(`[typeorm-outbox] The dashboard's ${what} failed: ${text.replace(/\p{Cc}+/gu, ' ')}`);
    } catch {
      // There is nowhere left to report this.
    }
  };
  const redactor = new Redactor(admin, options, report);
  // Redacted errors cannot be searched, because a user could find the hidden text by guessing one character at a time.
  const searchesErrors = !redactor.hidesErrors;
  const queries = new Map<string, Endpoint>(Object.entries(createQueries(admin, redactor)));
  const actions = new Map<string, Endpoint>(Object.entries(createActions(admin)));

  async function callHook(
    name: string,
    hook: DashboardOptions<Request>['authorize'],
    request: Request,
  ): Promise<unknown> {
    try {
      return await hook(request);
    } catch (error) {
      report(`${name} hook`, textOf(error));
      return undefined;
    }
  }

  async function isReadOnly(request: Request): Promise<boolean> {
    return typeof readOnly === 'boolean' ? readOnly : (await callHook('readOnly', readOnly, request)) !== false;
  }

  async function answer(request: Request, query: URLSearchParams): Promise<Reply> {
    if ((await callHook('authorize', authorize, request)) !== true) {
      throw new HttpError(403, 'You are not allowed to use this dashboard.');
    }
    const { api, ...input } = Object.fromEntries(query);
    const action = api === undefined ? undefined : actions.get(api);
    const methods = action ? ['POST'] : ['GET', 'HEAD'];
    if (!methods.includes(request.method ?? '')) {
      throw new HttpError(405, `This address takes ${methods.join(' or ')}.`, {
        headers: { Allow: methods.join(', ') },
      });
    }
    if (api === undefined) return input.asset === undefined ? page() : asset(input.asset, query.get('v'));
    if (!isOwnRequest(request)) throw new HttpError(403, "The request did not come from the dashboard's own page.");
    if (api === 'session') {
      return json({ title, readOnly: await isReadOnly(request), searchesErrors } satisfies Session);
    }
    if ('errorContains' in input && !searchesErrors) throw new HttpError(400, 'Redacted errors cannot be searched.');
    if (action && (await isReadOnly(request))) throw new HttpError(403, 'This dashboard is read-only.');
    const endpoint = action ?? queries.get(api);
    if (!endpoint) throw new HttpError(404, 'There is no such operation.');
    return json(await endpoint(input, request.headers[PAYLOAD_HEADER] as string | undefined));
  }

  function toHttpError(error: unknown): HttpError {
    if (error instanceof HttpError) return error;
    if (error instanceof z.ZodError) return new HttpError(400, describeIssues(error));
    if (error instanceof ValidationError) return new HttpError(400, error.message);
    report('request', textOf(error));
    if (error instanceof SchemaError) return new HttpError(500, error.message);
    return new HttpError(500, 'The database is down, or refused the query.', { detail: textOf(error) });
  }

  return (request, response) => {
    const query = new URLSearchParams(/\?.*/s.exec(request.url ?? '')?.[0]);
    void answer(request, query)
      .catch((error: unknown) => errorReply(toHttpError(error), query.has('api')))
      .then((reply) => send(response, reply));
  };
}

/** A call of the API gets its error as JSON. A request for the page or an asset gets text, which the browser shows. */
function errorReply({ status, message, more }: HttpError, isApiCall: boolean): Reply {
  const body: ErrorBody = { error: message, detail: more.detail };
  const content = isApiCall ? json(body) : { type: 'text/plain', body: message };
  return { ...content, status, headers: more.headers };
}

function textOf(error: unknown): string {
  const { message, code } = Object(error) as Record<string, unknown>;
  // A refused connection to a host with several addresses has a code and no message.
  const reason = [message, code, error].find((text): text is string => typeof text === 'string' && text !== '');
  return reason ?? 'No reason given.';
}
