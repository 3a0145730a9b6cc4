export { createDashboard, type DashboardHandler } from './handler';
export type { DashboardOptions, Redact } from './options';
export { serveDashboard, type DashboardServer, type ServeOptions } from './serve';
