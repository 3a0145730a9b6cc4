import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { transformSync } from 'esbuild';
import { DataSource } from 'typeorm';
import * as library from 'typeorm-outbox';
import { ConfigurationError, createMessaging, defineJob, defineMessage, Job, MessageHandler } from 'typeorm-outbox';
import { createRecorder, runJob } from 'typeorm-outbox/testing';

const dataSource = new DataSource({ type: 'postgres' });
const Ping = defineMessage('ping');
const Task = defineJob('task');

describe.each([true, false])('built with no type check and experimentalDecorators %s', (experimentalDecorators) => {
  function build(source: string) {
    const tsconfigRaw = { compilerOptions: { experimentalDecorators } };
    const { code } = transformSync(source, { loader: 'ts', target: 'es2022', tsconfigRaw });
    return new Function('MessageHandler', 'Job', 'RecurringJob', 'Ping', 'Task', `${code}; return A`).bind(
      null,
      MessageHandler,
      Job,
      library.RecurringJob,
      Ping,
      Task,
    );
  }

  test.each(['@MessageHandler(Ping)', '@Job(Task)', "@RecurringJob(Task, { cron: '@daily' })"])(
    '%s is refused on anything but a class',
    (decorator) => {
      const members = ['run() {}', 'static run() {}', 'run = () => {}', 'static run = 1', 'get run() { return 1 }'];
      const classes = members.map((member) => `class A { ${decorator} ${member} }`);
      if (experimentalDecorators) classes.push(`class A { constructor(${decorator} first) {} }`);
      for (const source of classes) {
        expect(build(source)).toThrow(ConfigurationError);
        expect(build(source)).toThrow(`${decorator.split('(')[0]} of`);
      }
      expect(library.isHandlerClass(build(`${decorator} class A {}`)())).toBe(true);
    },
  );
});

describe('a class without its method', () => {
  const decorated = <T>(type: T, decorator: unknown = Job(Task)) => (
    (decorator as (type: T) => void)(type),
    type as never
  );

  test('is refused when the host is made, and so is its instance', () => {
    class Misnamed {
      run = (query: { execute(): void }) => query.execute();
    }
    const Deaf = decorated(class {}, MessageHandler(Ping));
    for (const source of [decorated(Misnamed), new Misnamed()]) {
      expect(() => createMessaging({ dataSource, handlers: [source] })).toThrow("'task' has no method execute()");
    }
    expect(() => createMessaging({ dataSource, handlers: [Deaf] })).toThrow(ConfigurationError);
  });

  test('runs if a field, its constructor or resolve supplies it, and a field costs no extra instance', async () => {
    const execute = jest.fn();
    const members = { execute };
    let made = 0;
    class Field {
      count = ++made;
      execute = () => execute();
    }
    class Mixed {
      constructor() {
        Object.assign(this, members);
      }
    }
    await runJob(decorated(class extends Field {}), Task);
    await runJob(decorated(Mixed), Task);
    await runJob(decorated(class {}), Task, undefined, { resolve: () => members as never });
    expect({ runs: execute.mock.calls.length, instances: made }).toEqual({ runs: 3, instances: 1 });
  });
});

describe('a handler glob', () => {
  const root = mkdtempSync(path.join(tmpdir(), 'globs-'));
  const heard: string[] = [];
  beforeAll(() => {
    Object.assign(globalThis, { hear: (folder: string) => library.handler(Ping, () => heard.push(folder)) });
    for (const folder of ['shop (1)', 'shop 1', 'shop [1]', '{a,b}', '!new', 'plain']) {
      mkdirSync(path.join(root, folder, 'dist'), { recursive: true });
      writeFileSync(path.join(root, folder, 'dist', 'a.handler.cjs'), `exports.a = hear(${JSON.stringify(folder)});`);
    }
  });
  afterAll(() => rmSync(root, { recursive: true }));

  test.each([
    [`${root}/shop (1)/**/*.handler.{cjs,js}`, 'shop (1)'],
    [`${root}/shop [1]/dist/*.cjs`, 'shop [1]'],
    [`${root}/{a,b}/dist/a.handler.cjs`, '{a,b}'],
    [`${root}/shop (1)`, 'shop (1)'],
    [`${root}/!new/`, '!new'],
    [`${root}/shop \\(1\\)/dist/*.cjs`, 'shop (1)'],
    [`${root}/{plain,other}/dist/*.cjs`, 'plain'],
    [`${root}\\shop (1)\\dist/*.cjs`, 'shop (1)'],
    [path.win32.join(root, 'plain', '**', '*.cjs'), 'plain'],
    [path.win32.join(path.relative(process.cwd(), root), 'shop (1)', 'dist', '{a,b}.*'), 'shop (1)'],
  ])('%# finds the files of its own folder', async (pattern, folder) => {
    heard.length = 0;
    await createMessaging({ dataSource, handlers: [pattern] }).dispatcher.send(Ping, undefined);
    expect(heard).toEqual([folder]);
  });
});

test('a recorder says that it lacks any other method of a host, and takes a mock in its place', () => {
  const recorder = createRecorder() as unknown as library.Messaging;
  const real = createMessaging({ dataSource });
  const methodsOf = (value: object) => Object.getOwnPropertyNames(Object.getPrototypeOf(value)).slice(1);
  const names = [
    ...methodsOf(real).filter((name) => name !== 'queue' && name !== 'jobs'),
    ...methodsOf(real.admin).map((name) => `admin.${name}`),
    ...Object.entries(real.admin).flatMap(([part, own]) => Object.keys(own).map((name) => `admin.${part}.${name}`)),
    ...['dispatcher.send', 'events$.subscribe'],
  ];
  for (const name of names) {
    const method = name.split('.').reduce((owner, key) => Reflect.get(owner, key), recorder as object);
    expect(method).toThrow(`A recorder has no ${name}()`);
  }
  expect(Object.assign(recorder, { admin: 'mock' }).admin).toBe('mock');
});

test('a definition of the wrong kind, or none, gets advice that works', async () => {
  expect(() => library.handler(library.defineWorkflow('flow'), () => {})).toThrow(
    'Run a workflow with @Workflow or workflow().',
  );
  const queue = createMessaging({ dataSource: new DataSource({ type: 'postgres' }) }).queue('autocommit');
  await expect(async () => queue.enqueue(undefined, 1)).rejects.toThrow(/not undefined\. .*circular import/);
  await expect(async () => queue.enqueue({}, 1)).rejects.toThrow('not an object');
});
