export type Release = '0.1.0' | '0.2.0';
export const RELEASES: Record<Release, { commit: string; schemaVersion: number; dialects: string[] }>;
export const LAST_RELEASE: Release;
/** Where the API report is, in the checkout and in a release's folder. */
export const API_REPORT: string;
export function buildRelease(options?: { release?: Release; repository?: string; cache?: string }): string;
