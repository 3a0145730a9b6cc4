import path from 'node:path';
import ts from 'typescript';
import { accepted, prelude, refused } from './fixtures/typing-cases';

const root = path.resolve(__dirname, '../..');

/** Compiles each snippet as a module of its own, and gives the errors of one. */
function compile(snippets: string[], experimentalDecorators: boolean) {
  const fileOf = (code: string) => path.join(root, `test/snippet-${snippets.indexOf(code)}.ts`);
  const files = new Map(snippets.map((code) => [fileOf(code), prelude + code]));
  const { config } = ts.readConfigFile(path.join(root, 'tsconfig.json'), ts.sys.readFile);
  const parsed = ts.convertCompilerOptionsFromJson(config.compilerOptions, root).options;
  const options = { ...parsed, types: ['node'], pathsBasePath: root, experimentalDecorators };
  const host = ts.createCompilerHost(options);
  host.readFile = (file) => files.get(file) ?? ts.sys.readFile(file);
  const program = ts.createProgram([...files.keys()], options, host);
  return (code: string) => {
    const file = program.getSourceFile(fileOf(code));
    return [...program.getSyntacticDiagnostics(file), ...program.getSemanticDiagnostics(file)]
      .map(({ messageText }) => ts.flattenDiagnosticMessageText(messageText, '\n'))
      .join('\n');
  };
}

describe.each([
  ['standard decorators', false],
  ['experimentalDecorators', true],
])('under %s', (_, experimental) => {
  let errorsOf: ReturnType<typeof compile>;
  beforeAll(() => {
    errorsOf = compile([...Object.values(accepted), ...refused.map(([code]) => code)], experimental);
  }, 300_000);

  test.each(Object.entries(accepted))('%s compiles', (_, code) => expect(errorsOf(code)).toBe(''));
  test.each(refused)('%s does not', (code, reason) => expect(errorsOf(code)).toContain(reason));
});
