import 'reflect-metadata';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import express from 'express';
import Fastify from 'fastify';
import { createDashboard, serveDashboard, type DashboardHandler } from 'typeorm-outbox/dashboard';
import { call, dashboardKit } from '../support/dashboard';
import { useHarness } from '../support/harness';

const harness = useHarness();
const kit = dashboardKit(harness);
const PATH = '/ops/outbox';

const frameworks: Record<string, (dashboard: DashboardHandler) => Promise<string>> = {
  http: (dashboard) =>
    kit.listen((request, response) =>
      request.url!.startsWith(PATH) ? dashboard(request, response) : response.writeHead(404).end(),
    ),
  Express: (dashboard) => kit.listen(express().use(express.json()).use(PATH, dashboard)),
  async Fastify(dashboard) {
    const app = Fastify({ forceCloseConnections: true, routerOptions: { ignoreTrailingSlash: true } });
    app.all(PATH, (request, reply) => {
      reply.hijack();
      dashboard(request.raw, reply.raw);
    });
    harness.onCleanup(() => app.close());
    return app.listen({ port: 0, host: '127.0.0.1' });
  },
  async Nest(dashboard) {
    @Module({})
    class AppModule {}
    const app = await NestFactory.create(AppModule, { logger: false, forceCloseConnections: true });
    app.use(PATH, dashboard);
    harness.onCleanup(() => app.close());
    await app.listen(0, '127.0.0.1');
    return app.getUrl();
  },
};

test.each(Object.keys(frameworks))('%s serves the page, its files and its actions under a path', async (name) => {
  const origin = await frameworks[name]!(createDashboard(harness.host(), { authorize: () => true }));
  for (const url of [origin + PATH, `${origin + PATH}/`]) {
    const html = await (await fetch(url)).text();
    const links = [...html.matchAll(/(?:src|href)="(.*?)"/g)].map(([, link]) => link!.replace('&amp;', '&'));
    const files = await Promise.all(links.map((link) => fetch(new URL(link, url))));
    expect(files.map(({ headers }) => headers.get('content-type')!.split(';')[0])).toEqual([
      'image/svg+xml',
      'text/css',
      'text/javascript',
    ]);
    expect(await files[2]!.text()).toMatch(/preact\n\nThe MIT License[^]*uplot\n\nThe MIT License/);

    const id = await kit.enqueue();
    expect((await call(url, 'POST', { api: 'cancel', id })).body.changed).toBe(1);
    expect((await call(url, 'GET', { api: 'message', id })).body.message.state).toBe('Cancelled');
  }
});

describe('serveDashboard', () => {
  async function serve(options = {}) {
    const server = await serveDashboard(harness.host(), options);
    harness.onCleanup(() => server.close());
    return server;
  }

  test('answers on loopback, only with its own token, until it is closed', async () => {
    const [server, other] = [await serve(), await serve()];
    expect(server.url).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/[0-9a-f]{48}\/$/);
    expect((await call(server.url, 'GET', { api: 'overview' })).status).toBe(200);
    for (const path of ['/', new URL(other.url).pathname]) {
      expect((await call(new URL(path, server.url).href, 'GET', { api: 'overview' })).status).toBe(403);
    }
    await server.close();
    await expect(fetch(server.url)).rejects.toThrow('fetch failed');
  });

  test('passes readOnly on', async () => {
    const { url } = await serve({ readOnly: true });
    expect((await call(url, 'POST', { api: 'pause', stream: 'default' })).status).toBe(403);
  });

  test('names a port that is taken or impossible', async () => {
    const port = Number(new URL((await serve()).url).port);
    await expect(serve({ port })).rejects.toThrow(`cannot listen on port ${port}: it is in use`);
    await expect(serve({ port: 70000 })).rejects.toThrow('from 0 to 65535, not 70000');
  });
});
