import type { ErrorInfo } from '../contracts/error-info';
import { readJson } from './read-json';

// The tables hold only a name, a message and a stack, so the rest of an error follows its stack as text:
//
//   TypeError: fetch failed
//       at async charge (/app/charge.js:4:3)
//   --- code and causes ---
//   Caused by "Error": "connect ECONNREFUSED 127.0.0.1:443"
//     Code "ECONNREFUSED"
//     | Error: connect ECONNREFUSED 127.0.0.1:443
//     |     at TCPConnectWrap.afterConnect (node:net:1611:16)
//
// All that gives it its shape is ASCII, so it can still be read once other characters have been escaped. Below the
// heading an error's own text is always quoted or behind a bar, so the last heading is always ours.

const HEADING = '--- code and causes ---';
const INDENT = '  ';
const QUOTED = String.raw`"(?:[^"\\]|\\.)*"`;
const LINE = new RegExp(
  String.raw`^(?<indent>(?:${INDENT})*)(?:\| (?<stack>.*)|Code (?<code>${QUOTED}|[-+.e\d]+)|` +
    String.raw`(?<link>Caused by|Includes) (?<name>${QUOTED}): (?<message>${QUOTED}))$`,
  's',
);

type MutableError = { -readonly [Field in keyof ErrorInfo]: ErrorInfo[Field] };

/** Folds an error's code and causes into its stack, so that it fits the three columns. */
export function toStoredError(error: ErrorInfo): ErrorInfo {
  const { name, message, stack } = error;
  const lines = toLines({ ...error, stack: undefined });
  // A stack that happens to contain the heading gets a real heading after it, even with no lines below. A reader would
  // otherwise take the end of that stack for causes.
  if (lines.length === 0 && !stack?.includes(HEADING)) return { name, message, stack };
  return { name, message, stack: [...(stack === undefined ? [] : [stack]), HEADING, ...lines].join('\n') };
}

/** The reverse of {@link toStoredError}. A stack in any other format is left as it is. */
export function fromStoredError(stored: ErrorInfo): ErrorInfo {
  const lines = stored.stack?.split('\n') ?? [];
  const heading = lines.lastIndexOf(HEADING);
  if (heading < 0) return stored;
  const error = { ...stored, stack: heading === 0 ? undefined : lines.slice(0, heading).join('\n') };
  try {
    return readLines(error, lines.slice(heading + 1)) ? error : stored;
  } catch {
    // What looked like a quoted value was not JSON.
    return stored;
  }
}

function toLines({ stack, code, cause, errors = [] }: ErrorInfo): string[] {
  const nested = (link: string, error: ErrorInfo): string[] => [
    `${link} ${JSON.stringify(error.name)}: ${JSON.stringify(error.message)}`,
    ...toLines(error).map((line) => INDENT + line),
  ];
  return [
    ...(code === undefined ? [] : [`Code ${JSON.stringify(code)}`]),
    ...(stack?.split('\n').map((line) => `| ${line}`) ?? []),
    ...errors.flatMap((member) => nested('Includes', member)),
    ...(cause ? nested('Caused by', cause) : []),
  ];
}

/** Adds what the lines say to `root`, and returns whether all of them could be read. */
function readLines(root: MutableError, lines: readonly string[]): boolean {
  const path = [root];
  for (const line of lines) {
    const { indent, stack, code, link, name, message } = LINE.exec(line)?.groups ?? {};
    const depth = indent === undefined ? Infinity : indent.length / INDENT.length;
    const error = path[depth];
    if (!error) return false;
    path.length = depth + 1;
    if (stack !== undefined) error.stack = error.stack === undefined ? stack : `${error.stack}\n${stack}`;
    if (code !== undefined) error.code = readJson(code) as string | number;
    if (link === undefined) continue;
    const next = { name: readJson(name!) as string, message: readJson(message!) as string };
    if (link === 'Includes') error.errors = [...(error.errors ?? []), next];
    else error.cause = next;
    path.push(next);
  }
  return true;
}
