-- CREATE SCHEMA IF NOT EXISTS needs the right to create schemas even when this one exists.
DO $$
BEGIN
  IF NOT EXISTS (SELECT FROM pg_catalog.pg_namespace WHERE nspname = trim(BOTH '"' FROM '"outbox"')) THEN
    CREATE SCHEMA "outbox";
  END IF;
END $$;

CREATE TABLE "outbox".schema_version (
  version integer PRIMARY KEY,
  applied_at timestamptz NOT NULL DEFAULT now()
);

-- The one clock. The planner inlines it, and the testing kit replaces it to move time on.
CREATE FUNCTION "outbox".now() RETURNS timestamptz LANGUAGE sql AS $$ SELECT clock_timestamp() $$;

-- What a message says. Written once, so its indexes cost claims and acknowledgements nothing.
-- json rather than jsonb, which refuses NUL and lone surrogates.
CREATE TABLE "outbox".body (
  id uuid PRIMARY KEY,
  created_at timestamptz NOT NULL,
  scheduled_at timestamptz NOT NULL,
  priority integer NOT NULL,
  content_length integer NOT NULL,
  type text COLLATE "C" NOT NULL,
  stream text COLLATE "C" NOT NULL,
  entity_id text COLLATE "C",
  user_id text COLLATE "C",
  tenant_id text COLLATE "C",
  correlation_id text COLLATE "C",
  key text COLLATE "C",
  ordering_key text COLLATE "C",
  retry json,
  payload json,
  metadata json,
  extras json
);
CREATE INDEX body_entity ON "outbox".body (entity_id, id) WHERE entity_id IS NOT NULL;
CREATE INDEX body_tenant ON "outbox".body (tenant_id, id) WHERE tenant_id IS NOT NULL;
CREATE INDEX body_correlation ON "outbox".body (correlation_id, id) WHERE correlation_id IS NOT NULL;

-- One narrow row for each unfinished message. No index holds a column that a claim or a renewal changes, and pages
-- have room for a second, longer version of every row, so both are heap-only updates.
CREATE TABLE "outbox".pending (
  id uuid PRIMARY KEY,
  available_at timestamptz NOT NULL,
  priority integer NOT NULL,
  attempts integer NOT NULL DEFAULT 0,
  -- Waiting behind an earlier message of its ordering key.
  parked boolean NOT NULL DEFAULT false,
  -- An earlier claim vanished with its worker.
  recovered boolean NOT NULL DEFAULT false,
  -- Whether the current claim counts as an attempt if it vanishes. A prefetched one does not.
  charged boolean NOT NULL DEFAULT false,
  token uuid,
  lease_until timestamptz,
  position bigint,
  stream text COLLATE "C" NOT NULL,
  type text COLLATE "C" NOT NULL,
  owner text COLLATE "C",
  -- Cleared by the first claim and never restored, so a retry can wait beside a newer twin.
  key text COLLATE "C",
  ordering_key text COLLATE "C"
) WITH (
  fillfactor = 33,
  autovacuum_vacuum_scale_factor = 0.05,
  autovacuum_vacuum_threshold = 1000,
  -- Giving pages back takes an exclusive lock, which would stall enqueues.
  vacuum_truncate = false
);
CREATE INDEX pending_claim ON "outbox".pending (stream, type, priority, available_at, id) WHERE NOT parked;
CREATE UNIQUE INDEX pending_key ON "outbox".pending (type, key) WHERE key IS NOT NULL;
CREATE INDEX pending_order ON "outbox".pending (stream, ordering_key, parked, position) WHERE ordering_key IS NOT NULL;

-- Numbers ordered messages and nudges. A cache would let sessions hand out numbers out of order.
CREATE SEQUENCE "outbox".position CACHE 1;

CREATE TABLE "outbox".outcome (
  id uuid PRIMARY KEY,
  finished_at timestamptz NOT NULL,
  attempts integer NOT NULL,
  state text COLLATE "C" NOT NULL,
  stream text COLLATE "C" NOT NULL,
  type text COLLATE "C" NOT NULL,
  error_name text,
  error_message text,
  -- The ordering key that this Failed message holds up.
  blocks_key text COLLATE "C"
);
CREATE INDEX outcome_finished ON "outbox".outcome (stream, finished_at);
CREATE INDEX outcome_unsuccessful ON "outbox".outcome (id) WHERE state <> 'Succeeded';
CREATE INDEX outcome_blocking ON "outbox".outcome (stream, blocks_key) WHERE blocks_key IS NOT NULL;

CREATE TABLE "outbox".attempt_error (
  message_id uuid NOT NULL,
  number bigint GENERATED ALWAYS AS IDENTITY,
  failed_at timestamptz NOT NULL,
  attempt integer NOT NULL,
  instance_id text COLLATE "C",
  name text NOT NULL,
  message text NOT NULL,
  stack text,
  PRIMARY KEY (message_id, number)
);

-- Asks a worker to look at an ordering key. Keys may repeat, so that writing one never waits.
CREATE TABLE "outbox".nudge (
  position bigint NOT NULL DEFAULT nextval('"outbox".position'),
  stream text COLLATE "C" NOT NULL,
  ordering_key text COLLATE "C" NOT NULL,
  PRIMARY KEY (stream, position)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000, vacuum_truncate = false);

-- A caller never locks a running message, which would stall its acknowledgement. It leaves a row here.
CREATE TABLE "outbox".cancel_request (
  message_id uuid NOT NULL,
  number bigint GENERATED ALWAYS AS IDENTITY,
  PRIMARY KEY (message_id, number)
);

CREATE TABLE "outbox".paused_stream (
  stream text COLLATE "C" PRIMARY KEY,
  paused_at timestamptz NOT NULL
);

CREATE TABLE "outbox".instance (
  boot_id uuid PRIMARY KEY,
  started_at timestamptz NOT NULL,
  seen_at timestamptz NOT NULL,
  live_until timestamptz NOT NULL,
  instance_id text COLLATE "C" NOT NULL,
  details json NOT NULL
);

CREATE TABLE "outbox".schedule (
  id text COLLATE "C" PRIMARY KEY,
  revision uuid NOT NULL,
  next_run_at timestamptz NOT NULL,
  last_run_at timestamptz,
  last_job_id uuid,
  enabled boolean NOT NULL DEFAULT true,
  -- Declared in code: only a worker that still declares it fires it.
  declared boolean NOT NULL,
  skip_if_unfinished boolean NOT NULL,
  priority integer NOT NULL,
  misfire_threshold_ms bigint,
  misfire text NOT NULL,
  cron text NOT NULL,
  time_zone text NOT NULL,
  job_type text COLLATE "C" NOT NULL,
  stream text COLLATE "C" NOT NULL,
  tenant_id text COLLATE "C",
  retry json,
  params json
);
CREATE INDEX schedule_due ON "outbox".schedule (job_type, next_run_at) WHERE enabled;

-- One row for each message, for operators. A claim whose lease has expired is claimable, and so shows as New.
CREATE VIEW "outbox".message AS
SELECT b.id, b.type, b.stream,
  CASE WHEN o.id IS NOT NULL THEN o.state WHEN p.lease_until > "outbox".now() THEN 'InProgress' ELSE 'New' END AS state,
  coalesce(o.attempts, p.attempts) AS attempts,
  b.priority, b.entity_id, b.user_id, b.tenant_id, b.correlation_id, b.key, b.ordering_key,
  b.created_at, coalesce(p.available_at, b.scheduled_at) AS available_at, o.finished_at,
  CASE WHEN p.lease_until > "outbox".now() THEN p.owner END AS owner,
  CASE WHEN o.state = 'Failed' THEN o.error_name || ': ' || o.error_message
    WHEN o.state IS DISTINCT FROM 'Succeeded' THEN (
      SELECT e.name || ': ' || e.message FROM "outbox".attempt_error e
      WHERE e.message_id = b.id ORDER BY e.number DESC LIMIT 1)
  END AS error,
  b.payload, b.metadata
FROM "outbox".body b
LEFT JOIN "outbox".pending p ON p.id = b.id
LEFT JOIN "outbox".outcome o ON o.id = b.id;
