import { ConfigurationError, defineJob, handler, NonRetryableError } from 'typeorm-outbox';
import { createDashboard } from 'typeorm-outbox/dashboard';
import { call, Charge, dashboardKit, OWN } from '../support/dashboard';
import { useHarness } from '../support/harness';
import { CARD, waitingImport } from './fixtures/import-workflow';

const harness = useHarness();
const kit = dashboardKit(harness);
const ACTIONS = [
  ...'retry cancel runNow delete pause resume enableSchedule disableSchedule runSchedule'.split(' '),
  ...'replaySubscription removeSubscription setThrottle resetThrottle signal'.split(' '),
];

function recorder() {
  const lines: string[] = [];
  return { lines, logger: { warn: () => {}, error: (line: string) => lines.push(line) } };
}

describe('authorize', () => {
  test.each([undefined, {}, { authorize: true }])('is required, so %j is refused', (options) => {
    const create = () => createDashboard(harness.host(), options as never);
    expect(create).toThrow(ConfigurationError);
    expect(create).toThrow('authorize: is required');
  });

  test('a misspelt option is refused rather than ignored', () => {
    const options = { authorize: () => true, readonly: true };
    expect(() => createDashboard(harness.host(), options)).toThrow('readonly');
  });

  test.each([
    ['false', () => false],
    ['a truthy value', () => 'yes'],
    ['a promise of nothing', async () => {}],
    ['a rejection', () => Promise.reject(new Error('session store is down'))],
  ])('%s gets 403 for the page, its files, reads and changes', async (_name, authorize) => {
    const id = await kit.enqueue();
    const url = await kit.serve({ authorize: authorize as never, logger: recorder().logger });
    for (const query of ['', '?asset=app.js', '?api=messages']) {
      const response = await fetch(url + query, { headers: OWN });
      expect(response.status).toBe(403);
      expect(await response.text()).toContain('not allowed');
    }
    expect((await call(url, 'POST', { api: 'delete', id })).status).toBe(403);
    expect(await harness.get(id)).toBeDefined();
  });

  test('is asked about each request, and may answer with a promise', async () => {
    const url = await kit.serve({ authorize: async ({ headers }) => headers['x-role'] === 'operator' });
    expect((await call(url, 'GET', { api: 'overview' }, { ...OWN, 'x-role': 'operator' })).status).toBe(200);
    expect((await call(url, 'GET', { api: 'overview' })).status).toBe(403);
  });
});

describe('readOnly', () => {
  test('refuses every action and still answers reads', async () => {
    const id = await kit.enqueue();
    const url = await kit.serve({ readOnly: true });
    for (const api of ACTIONS) {
      expect(await call(url, 'POST', { api, id })).toMatchObject({
        status: 403,
        body: { error: 'This dashboard is read-only.' },
      });
    }
    expect((await call(url, 'GET', { api: 'message', id })).body.message.state).toBe('New');
  });

  test('as a function allows changes only by answering false', async () => {
    const url = await kit.serve({ readOnly: ({ headers }) => (headers['x-role'] ? false : (undefined as never)) });
    const pause = { api: 'pause', stream: 'default' };
    expect((await call(url, 'POST', pause)).status).toBe(403);
    expect((await call(url, 'POST', pause, { ...OWN, 'x-role': 'admin' })).body).toBe(true);
  });
});

describe('a forged change', () => {
  test.each([
    ['a form, which cannot set the header', {}],
    ['a script of another site', { ...OWN, 'sec-fetch-site': 'cross-site' }],
    ['a script of a sibling domain', { ...OWN, 'sec-fetch-site': 'same-site' }],
    ['another origin over plain HTTP', { ...OWN, origin: 'http://other.example' }],
    ['a sandboxed frame', { ...OWN, origin: 'null' }],
  ])('from %s is refused', async (_name, headers) => {
    const id = await kit.enqueue();
    const url = await kit.serve();
    expect((await call(url, 'POST', { api: 'delete', id }, headers)).status).toBe(403);
    expect((await call(url, 'GET', { api: 'message', id }, headers)).status).toBe(403);
    expect((await call(url, 'POST', { api: 'delete', id }, { ...OWN, origin: new URL(url).origin })).body.changed).toBe(
      1,
    );
  });

  test('cannot be a GET', async () => {
    const url = await kit.serve();
    for (const api of ACTIONS) expect((await call(url, 'GET', { api })).status).toBe(405);
  });
});

test('every answer carries a policy that allows nothing inline and no other origin', async () => {
  const url = await kit.serve();
  for (const query of ['', '?asset=icon.svg', '?asset=../options.ts', '?api=overview']) {
    const { headers } = await fetch(url + query);
    const policy = headers.get('content-security-policy')!;
    expect(policy).toMatch(/default-src 'none'.*frame-ancestors 'none'/);
    expect(new Set(policy.match(/ [^ ;]+(?=;|$)/g))).toEqual(new Set([" 'none'", " 'self'", " 'script'"]));
    expect(headers.get('x-content-type-options')).toBe('nosniff');
    expect(headers.get('cache-control')).toBe('no-store');
  }
});

describe('redaction', () => {
  const redact = (value: unknown, { type }: { type: string }) =>
    type.startsWith('order.') && !type.includes(':') ? '***' : value;

  test('covers payloads, metadata, their copies in a failure notice, and the parameters of schedules', async () => {
    const id = await kit.enqueue({ card: 'SECRET' }, { metadata: { token: 'SECRET' }, correlationId: 'c' });
    const handlers = [
      handler(Charge, () => Promise.reject(new NonRetryableError('no'))),
      handler(Charge.failed, () => {}),
    ];
    const worker = harness.host({ consumers: { default: {} }, handlers });
    await worker.drain();
    const Report = defineJob<{ card: string }>('order.report');
    await worker.jobs('autocommit').upsertRecurring(Report, { cron: '0 0 1 1 *', params: { card: 'SECRET' } });
    const [notice] = (await worker.admin.list({ type: Charge.failed.name })).messages;

    const [plain, hidden] = [await kit.serve(), await kit.serve({ redact, redactMetadata: redact })];
    for (const query of [{ api: 'message', id }, { api: 'message', id: notice!.id }, { api: 'schedules' }] as Record<
      string,
      string
    >[]) {
      expect((await call(plain, 'GET', query)).text).toContain('SECRET');
      const { text } = await call(hidden, 'GET', query);
      expect(text).toContain('***');
      expect(text).not.toContain('SECRET');
    }
    expect((await call(plain, 'GET', { api: 'messages' })).text).not.toContain('SECRET');
    expect((await call(plain, 'GET', { api: 'messages', includePayload: 'true' })).status).toBe(400);
  });

  test('covers steps, signals, results and progress, and tells the hook which it is', async () => {
    const id = await waitingImport(harness);
    const { admin } = harness.host();
    await admin.signal(id, 'approved', { card: CARD });
    await harness.reaches(id, 'Succeeded');
    const seen = new Set<string>();
    const hidden = await kit.serve({
      redact(value, { type, part, name }) {
        seen.add([type, part, name].filter(Boolean).join(' '));
        return typeof value === 'object' && value && 'card' in value ? { card: '***' } : value;
      },
      redactError: (text) => text.replaceAll(CARD, '***'),
    });
    const plain = await kit.serve();
    for (const message of (await admin.list()).messages) {
      expect((await call(plain, 'GET', { api: 'message', id: message.id })).text).toContain(CARD);
      expect((await call(hidden, 'GET', { api: 'message', id: message.id })).text).not.toContain(CARD);
    }
    expect([...seen].sort()).toEqual([
      ...['import result', 'import signal approved', 'import step split'],
      ...['load', 'load progress', 'load result'],
    ]);
  });

  test('sees the real text of similar failures, and errors cannot then be searched', async () => {
    for (const n of [1, 2]) await kit.failed(`No mailbox for SECRET.${n}@example.com`);
    const url = await kit.serve({ redactError: (text) => text.replace(/[\w.]+@[\w.]+/g, '***') });
    const { body, text } = await call(url, 'GET', { api: 'failures', similar: 'true' });
    expect(body).toMatchObject([{ count: 2, errorMessage: 'No mailbox for ***' }]);
    expect(text).not.toContain('SECRET');
    expect((await call(url, 'GET', { api: 'failures', similar: 'false' })).body).toEqual(body);
    for (const api of ['messages', 'count', 'plan']) {
      expect((await call(url, 'GET', { api, errorContains: 'S' })).text).toContain('cannot be searched');
    }
  });

  test('hides the whole value if the hook throws, and keeps it out of the log', async () => {
    const id = await kit.enqueue({ card: 'SECRET' });
    const { lines, logger } = recorder();
    const url = await kit.serve({ logger, redact: (value) => Promise.reject(new TypeError(JSON.stringify(value))) });
    expect((await call(url, 'GET', { api: 'message', id })).body.message.payload).toMatch(/^\[hidden/);
    expect(lines).toEqual([expect.stringMatching(/redact hook failed: \w+( error)? for a value of 'order.charge'\.$/)]);
  });
});

test.each([
  ['POST', { api: 'delete' }, 400, 'the filter is empty'],
  ['POST', { api: 'delete', state: 'New', entity: '7' }, 400, 'entity'],
  ['POST', { api: 'delete', step: 'true' }, 400, 'state'],
  ['POST', { api: 'delete', state: 'New', ids: '' }, 400, 'not a message id'],
  ['POST', { api: 'removeSubscription', type: 'a/gone' }, 404, 'no longer exists'],
  ['POST', { api: 'setThrottle', name: 'a' }, 400, 'at least one limit'],
  ['POST', { api: 'setThrottle', name: 'a', concurrency: '-1' }, 400, 'whole number'],
  ['POST', { api: 'setThrottle', name: 'a', group: '', rate: '1/s' }, 400, 'group'],
  ['POST', { api: 'signal', id: 'gone', name: 'a' }, 404, 'nothing was sent'],
  ['POST', { api: 'retry', id: 'seven' }, 400, 'not a message id'],
  ['POST', { api: 'runSchedule', id: 'gone' }, 404, 'no longer exists'],
  ['GET', { api: 'messages', state: 'Lost' }, 400, 'is not a state'],
  ['GET', { api: 'messages', entityId: 'a\0b' }, 400, 'NUL'],
  ['GET', { api: 'history', period: 'soon' }, 400, 'period'],
  ['GET', { api: 'constructor' }, 404, 'no such operation'],
])('%s %j is turned down with its reason', async (method, query, status, reason) => {
  const id = await kit.enqueue();
  expect(await call(await kit.serve(), method, query as Record<string, string>)).toMatchObject({
    status,
    body: { error: expect.stringContaining(reason) },
  });
  expect(await harness.get(id)).toBeDefined();
});

test('an action on a group of failures that has gone changes nothing', async () => {
  const id = await kit.failed('declined');
  const query = { api: 'delete', state: 'Failed', type: Charge.name, errorHash: '0000000000000000' };
  expect((await call(await kit.serve(), 'POST', query)).body.matched).toBe(0);
  expect(await harness.get(id)).toBeDefined();
});
