import type { Quarantine } from './quarantine';
import type { Requirements } from './requirements';

/** The things that a run holds. They are taken together, and given back one by one as the run is done with each. */
export type Resource = 'slot' | 'connection' | 'quarantine' | 'typeLimit';

/** The counts of one consumer, which a reservation raises and lowers. */
export interface ConsumerUsage {
  running: number;
  takeConnections(count: number): void;
}

/** All that one run needs. Making it takes those things, so the caller must have checked that they are free. */
export class Reservation {
  private readonly isHeld: Record<Resource, boolean> = {
    slot: true,
    connection: true,
    quarantine: true,
    typeLimit: true,
  };
  /** What the quarantine has answered when the run entered, and must be given when it leaves. */
  private quarantineRound: number;

  constructor(
    private readonly usage: ConsumerUsage,
    private readonly quarantine: Quarantine,
    private readonly requirements: Requirements,
  ) {
    usage.running++;
    if (requirements.connection) usage.takeConnections(1);
    if (requirements.typeLimit) requirements.typeLimit.taken++;
    this.quarantineRound = quarantine.enter(requirements.suspicion);
  }

  /** Gives a resource back, unless it has been given back already. */
  release(resource: Resource): void {
    if (!this.isHeld[resource]) return;
    this.isHeld[resource] = false;
    const { connection, typeLimit, suspicion } = this.requirements;
    if (resource === 'slot') this.usage.running--;
    else if (resource === 'quarantine') this.quarantine.leave(suspicion, this.quarantineRound);
    else if (resource === 'connection' && connection) this.usage.takeConnections(-1);
    else if (resource === 'typeLimit' && typeLimit) typeLimit.taken--;
  }

  /** For an isolated run that has left the quarantine in order to let another message run. */
  reenterQuarantine(): void {
    this.quarantineRound = this.quarantine.enter(this.requirements.suspicion);
    this.isHeld.quarantine = true;
  }
}
