import type { TableDefinitions } from '../storage/tables';

const subscription = {
  columns: { type: 'name', event: 'name', name: 'name', stream: 'name', priority: 'integer' },
  survivesClear: true,
} as const;

export const EVENT_TABLES = {
  event: {
    columns: { id: 'id', checked: 'flag', deliveries: 'integer', delivered_to: 'text' },
    unindexed: 'deliveries',
    counter: 'position',
  },
  subscription,
  new_subscriber: subscription,
  late_delivery: { columns: { id: 'id', ordering_key: 'name' } },
} as const satisfies TableDefinitions;

declare module '../storage/tables' {
  interface Tables {
    event: typeof EVENT_TABLES.event;
    subscription: typeof EVENT_TABLES.subscription;
    new_subscriber: typeof EVENT_TABLES.new_subscriber;
    late_delivery: typeof EVENT_TABLES.late_delivery;
  }
}
