import { z } from 'zod';
import { ValidationError } from '../contracts/errors';
import { integer, optionsObject, parseOrThrow } from '../support/parse';
import { exactHash, mask, similarHash } from './error-text';
import { filterShape } from './filter';
import { Finder, type Search } from './finder';
import type { MessageFilter } from './message-contract';
import type { FailureGroup } from './report-contract';
import type { AdminReads } from './store/reads';
import type { FailureRow, TenantFailureRow } from './store/rows';

type Row = FailureRow & Partial<TenantFailureRow>;
type Example = NonNullable<FailureGroup['examples']>[number];
type Group = FailureRow &
  Pick<FailureGroup, 'errorHash' | 'example'> & { readonly byTenant: Map<string | undefined, Example> };

/**
 * With fewer distinct errors than this, the database groups the failures and its groups are merged here. With more,
 * each failure is read and grouped here.
 */
const MAX_DISTINCT = 2000;
const MAX_EXAMPLES = 100;

const { state: _state, ...conditionsShape } = filterShape;
const failureOptions = optionsObject({
  ...conditionsShape,
  limit: integer(1, 1000).default(100),
  similar: z.boolean().default(false),
  withExamples: z.boolean().default(false),
});

export async function readFailures(
  reads: AdminReads,
  options: MessageFilter & { limit?: number; similar?: boolean; withExamples?: boolean },
): Promise<FailureGroup[]> {
  const parsed = parseOrThrow(failureOptions, options, 'Bad filter of failures', ValidationError);
  const { limit, similar, withExamples, ...conditions } = parsed;
  const { limit: _limit, similar: _similar, withExamples: _withExamples, ...given } = options;
  const rows = partialGroups(
    reads,
    { ...conditions, states: ['Failed'] },
    withExamples,
    similar || withExamples ? undefined : limit,
  );
  const groups = await merge(rows, similar ? similarHash : exactHash);
  groups.sort((a, b) => b.count - a.count || b.lastFailedAt - a.lastFailedAt);
  return groups.slice(0, limit).map(({ byTenant, ...group }) => {
    const { type, errorName, errorMessage, errorHash } = group;
    return {
      ...group,
      ...(withExamples && { examples: [...byTenant.values()] }),
      firstFailedAt: new Date(group.firstFailedAt),
      lastFailedAt: new Date(group.lastFailedAt),
      filter: { ...given, state: 'Failed', type, errorName, ...(similar ? { errorHash } : { errorMessage }) },
    };
  });
}

/**
 * Yields groups of failures for `merge`, in which each failure is counted exactly once. If `largest` is given, the
 * caller needs only that many of the largest groups.
 */
async function* partialGroups(
  reads: AdminReads,
  search: Search,
  byTenant: boolean,
  largest?: number,
): AsyncGenerator<Row> {
  if (search.errorHash === undefined) {
    const rows = await reads[byTenant ? 'failuresByTenant' : 'failures'](search, largest ?? MAX_DISTINCT);
    if (largest !== undefined || rows.length < MAX_DISTINCT) return yield* rows;
  }
  for await (const { finishedAt, ...error } of new Finder(reads).errors(search, 'newest')) {
    yield { ...error, count: 1, firstFailedAt: finishedAt, lastFailedAt: finishedAt };
  }
}

async function merge(rows: AsyncIterable<Row>, hashOf: (row: FailureRow) => string): Promise<Group[]> {
  const groups = new Map<string, Group>();
  for await (const { id, tenantId: storedTenant, ...row } of rows) {
    const { type, errorMessage } = row;
    const errorHash = hashOf(row);
    const known = groups.get(errorHash + type);
    const group: Group = known ? add(known, row) : { ...row, errorHash, example: errorMessage, byTenant: new Map() };
    groups.set(errorHash + type, group);
    const tenantId = storedTenant ?? undefined;
    if (id === undefined || group.byTenant.has(tenantId) || group.byTenant.size === MAX_EXAMPLES) continue;
    group.byTenant.set(tenantId, { id, tenantId, errorMessage });
  }
  return [...groups.values()];
}

function add(group: Group, row: FailureRow): Group {
  return {
    ...group,
    errorMessage: row.errorMessage === group.example ? group.errorMessage : mask(group.example),
    count: group.count + row.count,
    firstFailedAt: Math.min(group.firstFailedAt, row.firstFailedAt),
    lastFailedAt: Math.max(group.lastFailedAt, row.lastFailedAt),
  };
}
