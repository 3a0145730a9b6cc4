// How a feature takes part in a worker. The worker knows no feature by name.
import type { Outbox } from '../enqueue/writer';
import type { HandlerServices, AttemptPlan } from '../handlers/attempt';
import type { Registry, Route } from '../handlers/registry';
import type { Completion, Verdict } from '../lifecycle/verdict';
import type { WorkerDialect } from '../storage/dialect';
import type { Notification } from '../storage/notifications';
import type { ClaimRequest, ClaimResult } from '../storage/records';
import type { WorkerStore } from '../storage/worker-store';
import type { Write } from '../storage/writes';
import type { Reporter } from '../support/reporter';
import type { Settings } from '../support/settings';
import type { AttemptRefunds } from './attempt-refunds';
import type { Claim, Permit } from './claim';
import type { ConnectionLender } from './connection-lender';
import type { MaintenanceTask } from './maintenance-task';
import type { RunWriter } from './run-writer';

/** What a worker offers to features. Each part of a feature should `Pick` the few that it uses. */
export interface FeatureServices {
  readonly settings: Settings;
  readonly instanceId: string;
  readonly registry: Registry;
  readonly reporter: Reporter;
  /** The worker's own connections, which work even when the application's pool is exhausted. */
  readonly connections: WorkerDialect;
  /** The host's side that writes, through the application's pool. */
  readonly outbox: Outbox;
  /** Tells all workers of something that has committed. */
  readonly announce: (notifications: Iterable<Notification>) => void;
  /** Asks for a run of one of the feature's tasks now. */
  readonly trigger: (task: MaintenanceTask) => void;
  /** For a gate, which makes the claims of its routes. */
  readonly claims: Pick<WorkerStore, 'claim' | 'serveNudges'>;
  /** For a feature that stores something while a run goes on. */
  readonly runWriter: RunWriter;
  /** These three are for a feature that makes attempts of its own within a run, as a workflow does for its steps. */
  readonly handlerServices: HandlerServices;
  readonly lender: ConnectionLender;
  readonly refunds: AttemptRefunds;
}

/** What a feature adds to one worker, from its start to its stop. */
export interface WorkerExtension {
  /** Runs before the worker is registered or claims anything. If it rejects, so does `start()`. */
  prepare?(): Promise<void>;
  /** Runs once other workers can see this one, and before it claims anything. */
  onRegistered?(): Promise<void>;
  /** The worker has begun to stop. Its handlers may go on for a while. */
  onStopping?(): void;
  readonly tasks?: readonly MaintenanceTask[];
  /** The routes whose claims the feature decides. Routes with the same factory are claimed together. */
  readonly gates?: ReadonlyMap<Route, GateFactory>;
  readonly hooks?: ReadonlyMap<Route, RouteHooks>;
}

/** Makes the gate for some routes in one stream. */
export type GateFactory = (stream: string, routes: readonly Route[]) => Gate;

/** Makes the claims of some routes in place of the worker, so that it can limit what starts. Its claims never overlap. */
export interface Gate {
  /** Takes no more than the request allows. In a drain it must not put off anything that it could do now. */
  claim(request: ClaimRequest, isDraining: boolean): Promise<GatedClaim>;
  /** Resolves when the gate's last writes are over. */
  close(): Promise<void>;
}

export interface GatedClaim extends ClaimResult {
  /** The permit of each claimed message, by its id. */
  readonly permits?: ReadonlyMap<string, Permit>;
  /** Milliseconds after which to claim again, if work may become claimable by then that nobody will announce. */
  readonly retryIn?: number;
  /** By the database's clock, when work that is held back for a time may start. */
  readonly resumesAt?: number;
}

/** What a feature does with the runs of a route. */
export interface RouteHooks {
  /** Changes the plan of an attempt before it starts. For a batch, `claim` is the first of the batch. */
  plan?(plan: AttemptPlan, claim: Claim): AttemptPlan;
  /** Adds to the settlement of a claim. It is called again, with another completion, if a transaction fails to commit. */
  settle?(claim: Claim, verdict: Verdict, completion: Completion): SettlementEffects | undefined;
}

/** The hooks of all features, in their order. Most routes have no entry. */
export type HooksByRoute = ReadonlyMap<Route, readonly RouteHooks[]>;

/** What a feature wants to happen when a claim is settled. */
export interface SettlementEffects {
  /** These commit with the settlement, if the message reaches the state that was asked for. */
  readonly writes?: readonly Write[];
  /** Whether a message that goes back to wait is taken out of its throttle group until it is due again. */
  readonly leavesGroup?: boolean;
  /** Called once the settlement has been written, or has been given up. */
  after?(): void;
}
