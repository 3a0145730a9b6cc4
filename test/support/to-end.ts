/** Runs a job that yields after each batch, until it has done them all. */
export async function toEnd(job: AsyncGenerator<void>): Promise<void> {
  while (!(await job.next()).done);
}
