import { randomUUID } from 'node:crypto';
import { ValidationError } from '../contracts/errors';
import type { AdminThrottles } from '../contracts/throttles';
import { digestOf, groupIdOf } from '../enqueue/groups';
import type { Outbox } from '../enqueue/writer';
import type { Connection } from '../storage/connection';
import { writeRows } from '../storage/write-rows';
import { remove, replace, update, type Write } from '../storage/writes';
import { identifier } from '../support/fields';
import { optionsObject, parseOrThrow } from '../support/parse';
import { quote } from '../support/text';
import { limitsOverride, throttleName, throttleOverride } from './define-throttle';
import { reportThrottles } from './report';
import { WHOLE } from './rules';
import { createThrottle, parseState } from './state';

const groupOption = optionsObject({ group: identifier.optional() });

function checkTarget(name: string, options: object): { group: string | null; id: string } {
  parseOrThrow(throttleName, name, 'The name of a throttle', ValidationError);
  const { group } = parseOrThrow(groupOption, options, `Bad options for the throttle ${quote(name)}`, ValidationError);
  if (group === undefined && Object.hasOwn(options, 'group')) {
    throw new ValidationError(
      `The group of the throttle ${quote(name)} is undefined. Leave it out to mean the whole throttle.`,
    );
  }
  return { group: group ?? null, id: digestOf(`${name}\n${group ?? ''}`) };
}

export function adminThrottles({ store: { connections }, announcer }: Outbox): AdminThrottles {
  const autocommit = (): Connection => connections.in('autocommit');

  /** With a new revision, no turn that was decided under the old rules can claim. Resolves with whether it wrote. */
  const change = async (name: string, writesOf: (connection: Connection) => Promise<Write[]>): Promise<boolean> => {
    const state = await connections.transaction(async (connection) => {
      const [row] = await connection.lock<{ state: string }>(() => ({
        table: 'throttle',
        rows: [name],
        columns: { state: 't.state' },
        ifLocked: 'wait',
      }));
      const writes = row ? await writesOf(connection) : [];
      if (writes.length === 0) return undefined;
      await writeRows(connection, [
        ...writes,
        update('throttle', { name, revision: randomUUID(), rules_revision: randomUUID() }),
      ]);
      return parseState(row!.state);
    });
    announcer.announce(Object.values(state?.lanes ?? {}).map(({ stream }) => stream));
    return state !== undefined;
  };

  return {
    async list() {
      const overridden = await autocommit().select<{ throttle: string }>(
        (sql) => `SELECT DISTINCT r.throttle FROM ${sql.scan('throttle_rule', 'r')}`,
      );
      const names = overridden.map(({ throttle }) => throttle);
      return reportThrottles(autocommit(), names);
    },

    async set(name, given, options = {}) {
      const { group, id } = checkTarget(name, options);
      const subject = `Bad limits for ${group === null ? '' : 'a group of '}the throttle ${quote(name)}`;
      const limits = JSON.stringify(
        parseOrThrow(group === null ? throttleOverride : limitsOverride, given, subject, ValidationError),
      );
      if (limits === '{}' || limits === '{"perGroup":{}}')
        throw new ValidationError(`${subject}: give at least one limit. To remove an override, use reset.`);
      await createThrottle(autocommit(), name);
      await change(name, () =>
        Promise.resolve([replace('throttle_rule', { id, throttle: name, group_name: group, limits })]),
      );
    },

    async reset(name, options = {}) {
      const { group, id } = checkTarget(name, options);
      return change(name, async (connection) => {
        const rules = await connection.select<{ id: string }>(
          (sql) => `SELECT r.id FROM ${sql.lookup('throttle_rule', 'r')} WHERE r.id = ${sql.value('id', id)}`,
        );
        const holds = await connection.select<{ id: string }>(
          (sql) => `SELECT m.id FROM ${sql.lookup('throttle_mark', 'm')}
            WHERE m.throttle = ${sql.value('name', name)} AND m.group_id = ${sql.value('id', group === null ? WHOLE : groupIdOf(group))}
              AND m.expires_at > ${sql.now} AND m.starts = 0`,
        );
        return [
          ...rules.map((row) => remove('throttle_rule', row)),
          ...holds.map((row) => remove('throttle_mark', row)),
        ];
      });
    },
  };
}
