// The web host: HTTP in, rows out. The header X-Tenant stands in for a login.
import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { createHost, ValidationError, withTenant } from 'typeorm-outbox';
import { z } from 'zod';
import { database } from './database.js';
import { getOrder, placeOrder, Refusal, scheduleReport, scheduleShipment } from './orders.js';

const Tenant = z.string().regex(/^[\w-]{1,40}$/, 'X-Tenant must be a short word');

async function route(request: IncomingMessage, tenant: string): Promise<object> {
  const line = `${request.method} ${request.url}`;
  const [, orderId = ''] = /\/orders\/(\w+)/.exec(line) ?? [];
  if (line === 'POST /orders') return placeOrder(tenant, await json(request));
  if (line === `GET /orders/${orderId}`) return getOrder(tenant, orderId);
  if (line === `POST /orders/${orderId}/shipment`) return scheduleShipment(tenant, orderId, await json(request));
  if (line === 'PUT /sales-report') return scheduleReport(tenant, await json(request));
  throw new Refusal(404, 'No such route');
}

async function answer(request: IncomingMessage): Promise<[status: number, body: object]> {
  try {
    const tenant = Tenant.parse(request.headers['x-tenant'] ?? 'acme');
    // Whatever is enqueued in this scope carries the tenant.
    return [200, await withTenant(tenant, () => route(request, tenant))];
  } catch (error) {
    if (error instanceof Refusal) return [error.status, { error: error.message }];
    if (error instanceof z.ZodError) return [400, { error: z.prettifyError(error) }];
    if (error instanceof ValidationError || error instanceof SyntaxError) return [400, { error: error.message }];
    console.error(error);
    return [500, { error: 'Internal error' }];
  }
}

const server = createServer(async (request, response) => {
  const [status, body] = await answer(request);
  response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));
});

const http = {
  async start() {
    await once(server.listen(Number(process.env.PORT ?? 3000), '127.0.0.1'), 'listening');
    console.log(`listening on http://127.0.0.1:${(server.address() as AddressInfo).port}`);
  },
  stop: () => once(server.close(), 'close'),
};

void createHost().add(database).add(http).run();
