import type { AdminExtension } from '../admin/extension';
import type { StorageExtension } from '../storage/extensions';
import type { FeatureServices, WorkerExtension } from '../worker/extension';
import { declaredSchedules } from './declarations';
import { readResultDetails } from './details';
import { resultHooks } from './results';
import { ScheduleTicker } from './schedule-ticker';
import { RESULT_TABLES, SCHEDULE_TABLES } from './tables';

/** Recurring jobs. */
export const schedules = {
  storage: { tables: SCHEDULE_TABLES } satisfies StorageExtension,
  checkHandlers: declaredSchedules,
  worker(services: FeatureServices): WorkerExtension {
    const ticker = new ScheduleTicker(services);
    return { prepare: () => ticker.storeDeclared(), tasks: ticker.tasks };
  },
};

/** The results and the progress of jobs. */
export const results = {
  storage: {
    tables: RESULT_TABLES,
    attachments: [
      { table: 'job_result', by: 'id' },
      { table: 'job_progress', by: 'id' },
    ],
  } satisfies StorageExtension,
  worker: (services: FeatureServices): WorkerExtension => ({ hooks: resultHooks(services) }),
  admin: (): AdminExtension => ({ details: readResultDetails }),
};
