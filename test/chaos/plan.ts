// The order of all that happens in a run.
import { planFailover } from './failover';
import { planFaults, type Fault } from './faults';
import type { Stage } from './stage';
import { planUpgrade } from './upgrade';
import type { Verdict } from './verdict';

/** The upgrade takes this share of the faults and of the messages. */
const UPGRADE_SHARE = 0.1;
const FAULTS_PER_FAILOVER = 200;

export interface Act {
  /** Each brings its part of the act's messages, so that it has work to strike. */
  faults: Fault[];
  /** Of all messages. */
  share: number;
}

export interface Plan {
  upgrade: Act;
  main: Act;
  /** They fill as the run goes. */
  verdicts: Verdict[];
}

/** Keeps the order of each list, and spreads both evenly. */
function interleave(...lists: Fault[][]): Fault[] {
  const placed = lists.flatMap((list) => list.map((fault, i) => ({ fault, at: (i + 0.5) / list.length })));
  return placed.sort((a, b) => a.at - b.at).map(({ fault }) => fault);
}

export function planRun(stage: Stage, seed: number, count: number): Plan {
  const faults = planFaults(stage, seed, count);
  const ofUpgrade = faults.splice(0, count * UPGRADE_SHARE);
  // Some faults come before the migration, so that it meets all that the release leaves in flight.
  const beforeMigration = ofUpgrade.splice(0, Math.ceil(ofUpgrade.length / 3));
  const upgrade = planUpgrade(stage);
  const plan: Plan = {
    upgrade: { faults: [...beforeMigration, ...interleave(upgrade.steps, ofUpgrade)], share: UPGRADE_SHARE },
    main: { faults, share: 1 - UPGRADE_SHARE },
    verdicts: [upgrade.verdict],
  };
  if (stage.database.startStandby) {
    const { failover, verdict } = planFailover(stage);
    plan.main.faults = interleave(faults, Array(Math.ceil(count / FAULTS_PER_FAILOVER)).fill(failover));
    plan.verdicts.push(verdict);
  }
  return plan;
}
