import { readFileSync } from 'node:fs';
import path from 'node:path';
import { transformSync } from 'esbuild';
import * as library from 'typeorm-outbox';
import { defineMessage, handler, MessageHandler, ValidationError, type HandlerContext } from 'typeorm-outbox';
import { z } from 'zod';
import { aborted, useHarness } from '../support/harness';
import { useLedger } from '../support/ledger';
import * as contracts from './fixtures/discovery/contracts';
import * as namespace from './fixtures/discovery/greet.handler';

const harness = useHarness();
const ledger = useLedger(harness);
const { Greet, greetings } = contracts;
const folder = path.join(__dirname, 'fixtures', 'discovery');
beforeEach(() => void greetings.splice(0));

async function greet(handlers: library.HandlerSource[], options = {}) {
  const worker = await harness.worker(handlers, options);
  await harness.reaches(await worker.queue('autocommit').enqueue(Greet, 'you'), 'Succeeded');
  return [...greetings].sort();
}

describe('discovery', () => {
  test.each<[string, library.HandlerSource[]]>([
    ['a class and a function', [namespace.GreetHandler, namespace.wave]],
    ['an instance', [new namespace.GreetHandler(), namespace.wave]],
    ['a module namespace', [namespace]],
    ['an absolute glob', [`${folder}/*.{ts,js}`]],
    ['a relative glob', [`${path.relative(process.cwd(), folder)}/**/*.handler.ts`]],
    ['sources that overlap', [namespace, namespace.wave, `${folder}/*.ts`]],
  ])('finds each handler once in %s', async (_, handlers) => {
    expect(await greet(handlers)).toEqual(['hello you', 'wave']);
  });

  test.each([true, false])('works minified, with experimentalDecorators %s', async (experimentalDecorators) => {
    const { code } = transformSync(readFileSync(path.join(folder, 'greet.handler.ts'), 'utf8'), {
      ...{ loader: 'ts', format: 'cjs', target: 'es2022', minify: true },
      tsconfigRaw: { compilerOptions: { experimentalDecorators } },
    });
    const module = { exports: {} };
    new Function('module', 'require', code)(module, (name: string) => (name === './contracts' ? contracts : library));
    expect(await greet([module.exports])).toEqual(['hello you', 'wave']);
  });

  test('routes two classes of one name by their definitions', async () => {
    const classes = [defineMessage<string>('other'), Greet].map((type) => {
      @MessageHandler(type)
      class a {
        handle = () => void greetings.push(type.name);
      }
      return a;
    });
    expect(await greet(classes)).toEqual(['greet']);
  });

  test('resolve makes the instance for each run, and its failure is retried', async () => {
    const resolve = jest.fn(async (type) => new type('ciao')).mockRejectedValueOnce(new Error('not ready'));
    expect(await greet([namespace.GreetHandler], { resolve })).toEqual(['ciao you']);
    expect(resolve).toHaveBeenCalledTimes(2);
  });

  test('a glob that finds no handler fails the start', async () => {
    await expect(harness.worker([`${folder}/*.nothing`])).rejects.toThrow('matches no file');
    await expect(harness.worker([`${folder}/contracts.ts`])).rejects.toThrow('no file that exports a handler');
  });
});

describe('the dispatcher', () => {
  const dispatcher = (...handlers: library.HandlerSource[]) => harness.host({ handlers }).dispatcher;

  test('runs the same handlers with no start() and no row', async () => {
    await dispatcher(`${folder}/*.ts`).send(Greet, 'now');
    expect(greetings.sort()).toEqual(['hello now', 'wave']);
    expect(await harness.count('body')).toBe(0);
  });

  test("rejects with the handler's own error, after one run and with no MessageFailed", async () => {
    const error = new RangeError('no');
    const [run, hear] = [jest.fn().mockRejectedValue(error), jest.fn()];
    await expect(dispatcher(handler(Greet, run), handler(Greet.failed, hear)).send(Greet, '')).rejects.toBe(error);
    expect(run).toHaveBeenCalledTimes(1);
    expect(hear).not.toHaveBeenCalled();
  });

  test('rejects a bad payload, a type with no handler and a run past its timeout', async () => {
    const Slow = defineMessage('slow', { schema: z.number(), timeout: 20 });
    const slow = dispatcher(handler(Slow, (_, { signal }) => aborted(signal)));
    await expect(slow.send(Slow, 'x' as never)).rejects.toThrow(ValidationError);
    await expect(slow.send(Greet, '')).rejects.toThrow("No handler for 'greet'");
    await expect(slow.send(Slow, 1)).rejects.toMatchObject({ name: 'TimeoutError' });
  });

  test('gives a transactional handler a transaction of its own', async () => {
    const run = async ({ payload }: library.Message, { manager, queue }: HandlerContext) => {
      await ledger.add(manager, 10);
      await queue.enqueue(Greet, 'later');
      if (payload === 'fail') throw new Error('undo');
    };
    const direct = dispatcher(handler(Greet, run, { transactional: true }));
    await expect(direct.send(Greet, 'fail')).rejects.toThrow('undo');
    await direct.send(Greet, 'pass');
    expect(await ledger.balance()).toBe(10);
    expect(await harness.count('body')).toBe(1);
  });
});

test("a schema's asynchronous check runs once an attempt, and its rejection is a failed attempt", async () => {
  const check = jest.fn().mockRejectedValueOnce(new Error('lookup failed')).mockResolvedValue(true);
  const Checked = defineMessage('greet', { schema: z.string().refine(check) });
  const worker = await harness.worker([handler(Checked, () => undefined)]);
  const done = await harness.reaches(await worker.queue('autocommit').enqueue(Greet, 'you'), 'Succeeded');
  expect(done.errors).toMatchObject([{ message: 'lookup failed' }]);
  expect(check).toHaveBeenCalledTimes(2);
});
