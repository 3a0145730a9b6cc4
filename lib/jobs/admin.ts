import type { AdminSchedules } from '../admin/report-contract';
import { ValidationError } from '../contracts/errors';
import type { IJobScheduler } from '../contracts/jobs';
import { LIMITS } from '../contracts/limits';
import type { Connections } from '../storage/connection';
import { key } from '../support/fields';
import { integer, optionsObject, parseOrThrow } from '../support/parse';
import { searchSchedules } from './search-schedules';
import { toRecurringSchedule } from './sql-schedules';

const searchOptions = optionsObject({
  text: key.optional(),
  offset: integer(0, LIMITS.int32).default(0),
  limit: integer(1, 1000).default(50),
});

export function adminSchedules(connections: Connections, jobs: () => IJobScheduler): AdminSchedules {
  return {
    list: (filter) => jobs().listRecurring(filter),
    async search(options = {}) {
      const search = parseOrThrow(searchOptions, options, 'Bad search of schedules', ValidationError);
      const { rows, total } = await searchSchedules(connections.in('autocommit'), search);
      return { schedules: rows.map(toRecurringSchedule), total };
    },
    enable: (id) => jobs().enableRecurring(id),
    disable: (id) => jobs().disableRecurring(id),
    run: (id) => jobs().runRecurringNow(id),
  };
}
