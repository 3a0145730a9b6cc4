import fs from 'node:fs';
import path from 'node:path';
import { globSync } from 'tinyglobby';
import { compileDocs } from './fixtures/compile-docs';
import { brokenLinks } from './fixtures/markdown';

const root = path.resolve(__dirname, '../..');
const read = (patterns: string[]) =>
  globSync(patterns, { cwd: root })
    .sort()
    .map((name) => ({ name, file: path.join(root, name), text: fs.readFileSync(path.join(root, name), 'utf8') }));

const pages = read(['README.md', 'CHANGELOG.md', 'docs/*.md', 'samples/README.md']);
const sources = read(['lib/**/*.ts']).filter(({ text }) => text.includes('@example'));

const faulty = {
  file: path.join(root, 'docs/faulty.md'),
  text: [
    '# A heading',
    '[fine](#a-heading) [fine](../package.json) [no file](nowhere.md) [no heading](workers.md#nowhere)',
    '```ts',
    'const queue = messaging.queue(dataSource.manager);',
    '```',
    '```ts',
    'await queue.cancel(42);',
    '```',
  ].join('\n'),
};

const sourceOf = (name: string, lines: string[]) => ({ file: path.join(root, 'lib', name), text: lines.join('\n') });

const wrongExamples = sourceOf('wrong-examples.ts', [
  '/**',
  ' * @example',
  ' * ```ts',
  ' * const id = await queue.enqueue(OrderPlaced, { orderId: 7 });',
  ' * ```',
  ' * @example The second example does not see the names of the first.',
  ' * ```ts',
  ' * await queue.cancel(id);',
  ' * await queue.cancel(42);',
  ' * ```',
  ' */',
  '/** @example createHost({ loger: console }) */',
]);

const shadowingExample = sourceOf('shadowing-example.ts', [
  '/**',
  ' * @example',
  ' * ```ts',
  " * import { defineMessage } from 'typeorm-outbox';",
  " * const OrderPlaced = defineMessage('order.placed', { schema: z.string() });",
  ' *',
  ' * @MessageHandler(OrderPlaced)',
  ' * class Confirm {',
  ' *   handle({ payload }: Message<string>) {}',
  ' * }',
  ' * ```',
  ' * @returns Prose, which is not compiled.',
  ' */',
]);

let errorsOf: ReturnType<typeof compileDocs>;
beforeAll(() => {
  errorsOf = compileDocs([...pages, faulty], [...sources, wrongExamples, shadowingExample]);
}, 300_000);

describe.each(pages)('$name', (page) => {
  test('has code that compiles', () => expect(errorsOf(page)).toEqual([]));
  test('has links that lead somewhere', () => expect(brokenLinks(page)).toEqual([]));
});

test('a type error is reported with its line in the page', () => {
  expect(errorsOf(faulty)).toEqual([expect.stringMatching(/^docs\/faulty.md:7: Argument of type 'number'/)]);
});

test.each(sources)('the examples in $name compile', (source) => expect(errorsOf(source)).toEqual([]));

test('a wrong example is reported with its line in the source file', () => {
  expect(errorsOf(wrongExamples)).toEqual([
    expect.stringMatching(/^lib\/wrong-examples.ts:8: Cannot find name 'id'/),
    expect.stringMatching(/^lib\/wrong-examples.ts:9: Argument of type 'number'/),
    expect.stringMatching(/^lib\/wrong-examples.ts:12: .*'loger' does not exist/),
  ]);
});

test('an example may import or declare a name that its context also has', () => {
  expect(errorsOf(shadowingExample)).toEqual([]);
});

test('a missing file and a missing heading are both reported', () => {
  expect(brokenLinks(faulty)).toEqual(['nowhere.md', 'workers.md#nowhere']);
});
