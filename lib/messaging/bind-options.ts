import { ConfigurationError } from '../contracts/errors';
import type { MessagingConfig } from '../contracts/options';
import { misreadAge } from '../support/duration';
import { DEFAULT_STREAM } from '../support/fields';
import { parseOrThrow } from '../support/parse';
import { messagingConfig } from '../support/settings';

/** Where options come from. The environment wins over `config`. */
export interface OptionSources {
  /** Plain data, such as a section of a configuration file. Numbers and booleans may be given as text. */
  config?: unknown;
  /** Default: `process.env`. */
  env?: Record<string, string | undefined>;
}

type Tree = Record<string, unknown>;

const PREFIX = 'MESSAGING_';
/**
 * The variables that Kubernetes sets in every pod if the namespace has a service called `messaging`. They are no
 * options.
 */
const SERVICE_LINK = /^MESSAGING_(SERVICE_(HOST|PORT)|PORT)(_|$)/;
const TEXT_OPTIONS = ['schema', 'instanceId'];
const RETRY_FIELDS = ['maxAttempts', 'backoff', 'baseDelay', 'maxDelay'];

/**
 * Reads options from a configuration object and from `MESSAGING_*` variables, and checks them.
 *
 * @example createMessaging({ dataSource, handlers, ...bindOptions({ config: { streams: ['tasks'] } }) })
 */
export function bindOptions({ config = {}, env = process.env }: OptionSources = {}): MessagingConfig {
  if (!isTree(config)) throw new ConfigurationError('Bad messaging configuration: config must be an object.');
  const options = mapValues(config, (value, key) => typed(value, [key]));
  const variables = new Map<string, string>();
  for (const [variable, value] of Object.entries(env)) {
    if (variable.startsWith(PREFIX) && !SERVICE_LINK.test(variable) && value?.trim()) {
      variables.set(variable, value.trim());
    }
  }
  applyVariables(options, variables);
  parseOrThrow(messagingConfig, options, 'Bad messaging configuration');
  return options;
}

function applyVariables(options: Tree, variables: Map<string, string>): void {
  const streams = variables.get(variableFor(['streams']));
  if (streams) options.streams = list(streams);
  const consumed = variables.get(variableFor(['consumers']));
  if (consumed) {
    const before = isTree(options.consumers) ? options.consumers : {};
    const names = consumed === 'none' ? [] : list(consumed);
    options.consumers = Object.fromEntries(names.map((stream) => [stream, before[stream] ?? {}]));
  }
  const paths = new Map(optionPaths(options).map((path) => [variableFor(path), path]));
  for (const [variable, value] of variables) {
    const path = paths.get(variable);
    if (!path) {
      throw new ConfigurationError(`${variable} is not an option. The variables are ${[...paths.keys()].join(', ')}.`);
    }
    if (path.length === 1 && ['streams', 'consumers'].includes(path[0]!)) continue;
    // Limits for a stream that this host does not consume are left unused, so web and worker can share one environment.
    if (path[0] === 'consumers' && !(isTree(options.consumers) && options.consumers[path[1]!])) continue;
    const target = path.length === 1 && path[0] === 'retention' ? ['retention', 'keepFor'] : path;
    assign(options, target, typed(value, target));
  }
}

function optionPaths(options: Tree): string[][] {
  const streams = [DEFAULT_STREAM, ...(Array.isArray(options.streams) ? options.streams.map(String) : [])];
  return [
    ...Object.keys(messagingConfig.shape)
      .filter((option) => option !== 'retry' && option !== 'jobRetry')
      .map((option) => [option]),
    ...RETRY_FIELDS.flatMap((field) => [
      ['retry', field],
      ['jobRetry', field],
    ]),
    ...['keepFor', 'sweepInterval', 'batchSize'].map((field) => ['retention', field]),
    ...streams.flatMap((stream) => [
      ['consumers', stream, 'maxConcurrentHandlers'],
      ['consumers', stream, 'prefetch'],
      ['retention', 'streams', stream],
    ]),
  ];
}

function variableFor(path: string[]): string {
  const words = path.join('_').replace(/([a-z])([A-Z])/g, '$1_$2');
  return PREFIX + words.replace(/\W/g, '_').toUpperCase();
}

function assign(tree: Tree, [key, ...rest]: string[], value: unknown): void {
  const current = tree[key!];
  if (rest.length === 0) {
    tree[key!] = value;
    return;
  }
  const branch = isTree(current) ? current : key === 'retention' && current !== undefined ? { keepFor: current } : {};
  tree[key!] = branch;
  assign(branch, rest, value);
}

/** Copies a value, and converts each text that spells a number or a boolean. */
function typed(value: unknown, path: string[]): unknown {
  if (isTree(value)) return mapValues(value, (inner, key) => typed(inner, [...path, key]));
  const [option, field = 'keepFor'] = path;
  if (typeof value !== 'string' || TEXT_OPTIONS.includes(option!)) return value;
  // This age stays text, so that the check of the options refuses it. As a number, it would be taken for milliseconds.
  if (option === 'retention' && ['keepFor', 'streams'].includes(field) && misreadAge(value)) return value;
  const text = value.trim();
  if (/^(true|false)$/i.test(text)) return text.toLowerCase() === 'true';
  return /^-?\d+$/.test(text) ? Number(text) : text;
}

function list(text: string): string[] {
  return text.split(',').flatMap((item) => item.trim() || []);
}

function mapValues(tree: Tree, change: (value: unknown, key: string) => unknown): Tree {
  return Object.fromEntries(Object.entries(tree).map(([key, value]) => [key, change(value, key)]));
}

function isTree(value: unknown): value is Tree {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}
