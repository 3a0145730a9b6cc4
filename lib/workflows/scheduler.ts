import type { SignalDefinition } from '../contracts/definition';
import type { JobScheduler, SignalTarget } from '../contracts/jobs';
import { requireKind } from '../enqueue/envelope';
import { ScopedScheduler } from '../jobs/scheduler';
import { sendSignal } from './signals';

/** A scheduler that also sends signals. */
export class WorkflowScheduler extends ScopedScheduler implements JobScheduler {
  async signal(target: SignalTarget, signal: SignalDefinition, payload?: unknown): Promise<number> {
    requireKind(signal, 'signal', 'signal');
    return sendSignal(this.writer, target, signal, payload, this.inherited);
  }
}
