import type { Connections } from '../../storage/connection';
import { AdminReads } from './reads';
import { AdminWrites } from './writes';

/** The statements behind `Admin`, for every database. */
export interface AdminStore {
  readonly reads: AdminReads;
  readonly writes: AdminWrites;
}

export function adminStoreOn(connections: Connections): AdminStore {
  return { reads: new AdminReads(connections), writes: new AdminWrites(connections) };
}
