import path from 'node:path';
import ts from 'typescript';
import { root } from './fixtures/manifest';

const prelude = `
import type { DataSource } from 'typeorm';
import { createMessaging } from 'typeorm-outbox';
import { MessagingModule, type MessagingOptionsFactory } from 'typeorm-outbox/nestjs';
declare const dataSource: DataSource, isWorker: boolean, age: string | undefined;
`;

// Where TypeScript infers the type of a conditional, it gives each branch the other's keys, as `key?: undefined`.
const PLACES: Record<string, (options: string) => string> = {
  createMessaging: (options) => `createMessaging({ dataSource, ${options} });`,
  'a variable': (options) => `const options = { ${options} }; createMessaging({ dataSource, ...options });`,
  forRoot: (options) => `MessagingModule.forRoot({ ${options} });`,
  useFactory: (options) => `MessagingModule.forRootAsync({ useFactory: () => ({ ${options} }) });`,
  'an async useFactory': (options) => `MessagingModule.forRootAsync({ useFactory: async () => ({ ${options} }) });`,
  useClass: (options) => `
    class Options implements MessagingOptionsFactory { createMessagingOptions() { return { ${options} }; } }
    MessagingModule.forRootAsync({ useClass: Options });`,
};

const ACCEPTED = [
  'consumers: isWorker ? { default: {} } : {}',
  'consumers: isWorker ? { default: {}, mail: { prefetch: 5 } } : { default: { maxConcurrentHandlers: 1 } }',
  'consumers: { default: {}, mail: isWorker ? {} : undefined }',
  'consumers: { default: {}, ...(isWorker && { mail: {} }) }',
  "retention: { streams: isWorker ? { mail: '7d' } : {} }",
  "retention: isWorker ? { streams: { mail: age } } : '30d'",
  "retry: isWorker ? { maxAttempts: 5 } : { baseDelay: '1s' }",
];
const REFUSED = [
  "consumers: isWorker ? { default: { prefetch: 'all' } } : {}",
  'consumers: { default: null }',
  'retention: { streams: isWorker ? { mail: true } : {} }',
];

const casesOf = (list: string[]) =>
  list.flatMap((options) => Object.entries(PLACES).map(([place, wrap]) => ({ options, place, code: wrap(options) })));
const [accepted, refused] = [casesOf(ACCEPTED), casesOf(REFUSED)];

const snippets = [...accepted, ...refused].map(({ code }) => code);
const fileOf = (code: string) => path.join(root, `test/snippet-${snippets.indexOf(code)}.ts`);
let program: ts.Program;

beforeAll(() => {
  const files = new Map(snippets.map((code) => [fileOf(code), prelude + code]));
  const { config } = ts.readConfigFile(path.join(root, 'tsconfig.json'), ts.sys.readFile);
  const parsed = ts.convertCompilerOptionsFromJson(config.compilerOptions, root).options;
  const options = { ...parsed, types: ['node'], pathsBasePath: root };
  const host = ts.createCompilerHost(options);
  host.readFile = (file) => files.get(file) ?? ts.sys.readFile(file);
  program = ts.createProgram([...files.keys()], options, host);
}, 300_000);

function errorsOf(code: string): string {
  const file = program.getSourceFile(fileOf(code));
  return [...program.getSyntacticDiagnostics(file), ...program.getSemanticDiagnostics(file)]
    .map(({ messageText }) => ts.flattenDiagnosticMessageText(messageText, '\n'))
    .join('\n');
}

test.each(accepted)('$options compiles in $place', ({ code }) => expect(errorsOf(code)).toBe(''));
test.each(refused)('$options does not compile in $place', ({ code }) =>
  expect(errorsOf(code)).toContain('is not assignable'),
);
