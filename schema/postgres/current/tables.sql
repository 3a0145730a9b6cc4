-- Written by `npm run schema`. Do not edit it.

CREATE SEQUENCE "outbox".position CACHE 1;

CREATE TABLE "outbox".attempt_error (
  message_id uuid NOT NULL,
  number bigint NOT NULL GENERATED ALWAYS AS IDENTITY,
  failed_at timestamp with time zone NOT NULL,
  attempt integer NOT NULL,
  instance_id text COLLATE "C",
  name text NOT NULL,
  message text NOT NULL,
  stack text,
  PRIMARY KEY (message_id, number)
);

CREATE TABLE "outbox".body (
  id uuid NOT NULL,
  created_at timestamp with time zone NOT NULL,
  scheduled_at timestamp with time zone NOT NULL,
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
  extras json,
  PRIMARY KEY (id)
);
CREATE INDEX body_correlation ON "outbox".body USING btree (correlation_id, id) WHERE (correlation_id IS NOT NULL);
CREATE INDEX body_entity ON "outbox".body USING btree (entity_id, id) WHERE (entity_id IS NOT NULL);
CREATE INDEX body_tenant ON "outbox".body USING btree (tenant_id, id) WHERE (tenant_id IS NOT NULL);

CREATE TABLE "outbox".cancel_request (
  message_id uuid NOT NULL,
  number bigint NOT NULL GENERATED ALWAYS AS IDENTITY,
  PRIMARY KEY (message_id, number)
);

CREATE TABLE "outbox".event (
  id uuid NOT NULL,
  "position" bigint NOT NULL GENERATED ALWAYS AS IDENTITY,
  published_at timestamp with time zone NOT NULL,
  deliveries integer NOT NULL,
  checked boolean NOT NULL DEFAULT false,
  type text COLLATE "C" NOT NULL,
  stream text COLLATE "C" NOT NULL,
  delivered_to text COLLATE "C" NOT NULL,
  PRIMARY KEY (id)
) WITH (autovacuum_vacuum_scale_factor=0.05, vacuum_truncate=false);
CREATE INDEX event_of_stream ON "outbox".event USING btree (stream, published_at);
CREATE INDEX event_of_type ON "outbox".event USING btree (type, published_at, "position");
CREATE INDEX event_unchecked ON "outbox".event USING btree ("position") WHERE (NOT checked);

CREATE TABLE "outbox".idempotency_key (
  id uuid NOT NULL,
  message_id uuid NOT NULL,
  expires_at timestamp with time zone NOT NULL,
  is_scoped boolean,
  PRIMARY KEY (id)
) WITH (vacuum_truncate=false);
CREATE INDEX idempotency_key_expiry ON "outbox".idempotency_key USING btree (expires_at);
CREATE INDEX idempotency_key_unscoped ON "outbox".idempotency_key USING btree ((
CASE
    WHEN (is_scoped IS NULL) THEN id
    ELSE NULL::uuid
END)) WHERE (
CASE
    WHEN (is_scoped IS NULL) THEN id
    ELSE NULL::uuid
END IS NOT NULL);

CREATE TABLE "outbox".instance (
  boot_id uuid NOT NULL,
  started_at timestamp with time zone NOT NULL,
  seen_at timestamp with time zone NOT NULL,
  live_until timestamp with time zone NOT NULL,
  instance_id text COLLATE "C" NOT NULL,
  details json NOT NULL,
  PRIMARY KEY (boot_id)
);

CREATE TABLE "outbox".job_progress (
  id uuid NOT NULL,
  progress json NOT NULL,
  PRIMARY KEY (id)
) WITH (fillfactor=70);

CREATE TABLE "outbox".job_result (
  id uuid NOT NULL,
  result json,
  PRIMARY KEY (id)
);

CREATE TABLE "outbox".late_delivery (
  id uuid NOT NULL,
  ordering_key text COLLATE "C" NOT NULL,
  PRIMARY KEY (id)
) WITH (vacuum_truncate=false);
CREATE INDEX late_delivery_of_key ON "outbox".late_delivery USING btree (ordering_key);

CREATE TABLE "outbox".new_subscriber (
  type text COLLATE "C" NOT NULL,
  event text COLLATE "C" NOT NULL,
  name text COLLATE "C" NOT NULL,
  stream text COLLATE "C" NOT NULL,
  priority integer,
  PRIMARY KEY (type)
);

CREATE TABLE "outbox".nudge (
  "position" bigint NOT NULL DEFAULT nextval('"outbox"."position"'::regclass),
  stream text COLLATE "C" NOT NULL,
  ordering_key text COLLATE "C" NOT NULL,
  PRIMARY KEY (stream, "position")
) WITH (autovacuum_vacuum_scale_factor=0, autovacuum_vacuum_threshold=1000, vacuum_truncate=false);

CREATE TABLE "outbox".outcome (
  id uuid NOT NULL,
  finished_at timestamp with time zone NOT NULL,
  attempts integer NOT NULL,
  state text COLLATE "C" NOT NULL,
  stream text COLLATE "C" NOT NULL,
  type text COLLATE "C" NOT NULL,
  error_name text,
  error_message text,
  blocks_key text COLLATE "C",
  PRIMARY KEY (id)
);
CREATE INDEX outcome_blocking ON "outbox".outcome USING btree (stream, blocks_key) WHERE (blocks_key IS NOT NULL);
CREATE INDEX outcome_finished ON "outbox".outcome USING btree (stream, finished_at);
CREATE INDEX outcome_unsuccessful ON "outbox".outcome USING btree (id) WHERE (state <> 'Succeeded'::text);

CREATE TABLE "outbox".paused_stream (
  stream text COLLATE "C" NOT NULL,
  paused_at timestamp with time zone NOT NULL,
  PRIMARY KEY (stream)
);

CREATE TABLE "outbox".pending (
  id uuid NOT NULL,
  available_at timestamp with time zone NOT NULL,
  priority integer NOT NULL,
  attempts integer NOT NULL DEFAULT 0,
  parked boolean NOT NULL DEFAULT false,
  recovered boolean NOT NULL DEFAULT false,
  charged boolean NOT NULL DEFAULT false,
  token uuid,
  lease_until timestamp with time zone,
  "position" bigint,
  stream text COLLATE "C" NOT NULL,
  type text COLLATE "C" NOT NULL,
  owner text COLLATE "C",
  key text COLLATE "C",
  ordering_key text COLLATE "C",
  group_id uuid,
  key_is_scoped boolean,
  PRIMARY KEY (id)
) WITH (fillfactor=33, autovacuum_vacuum_scale_factor=0.05, autovacuum_vacuum_threshold=1000, vacuum_truncate=false);
CREATE INDEX pending_claim ON "outbox".pending USING btree (stream, type, priority, available_at, id) WHERE (NOT parked);
CREATE INDEX pending_due ON "outbox".pending USING btree (stream, priority, available_at, id) WHERE ((NOT parked) AND (octet_length(type) >= 0));
CREATE INDEX pending_group ON "outbox".pending USING btree (stream, type, group_id, priority DESC, available_at, id) WHERE ((group_id IS NOT NULL) AND (NOT parked));
CREATE UNIQUE INDEX pending_key ON "outbox".pending USING btree (type, key) WHERE (key IS NOT NULL);
CREATE INDEX pending_order ON "outbox".pending USING btree (stream, ordering_key, parked, "position") WHERE (ordering_key IS NOT NULL);
CREATE INDEX pending_unscoped_key ON "outbox".pending USING btree ((
CASE
    WHEN (key_is_scoped IS NULL) THEN ((type || chr(10)) || key)
    ELSE NULL::text
END)) WHERE (
CASE
    WHEN (key_is_scoped IS NULL) THEN ((type || chr(10)) || key)
    ELSE NULL::text
END IS NOT NULL);

CREATE TABLE "outbox".schedule (
  id text COLLATE "C" NOT NULL,
  revision uuid NOT NULL,
  next_run_at timestamp with time zone NOT NULL,
  last_run_at timestamp with time zone,
  last_job_id uuid,
  enabled boolean NOT NULL DEFAULT true,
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
  params json,
  PRIMARY KEY (id)
);
CREATE INDEX schedule_due ON "outbox".schedule USING btree (job_type, next_run_at) WHERE enabled;

CREATE TABLE "outbox".schema_version (
  version integer NOT NULL,
  applied_at timestamp with time zone NOT NULL DEFAULT now(),
  PRIMARY KEY (version)
);

CREATE TABLE "outbox".subscription (
  type text COLLATE "C" NOT NULL,
  event text COLLATE "C" NOT NULL,
  name text COLLATE "C" NOT NULL,
  stream text COLLATE "C" NOT NULL,
  priority integer,
  PRIMARY KEY (type)
);
CREATE INDEX subscription_of_event ON "outbox".subscription USING btree (event);

CREATE TABLE "outbox".tally (
  id uuid NOT NULL,
  starts_at timestamp with time zone NOT NULL,
  amount bigint NOT NULL,
  grain text COLLATE "C" NOT NULL,
  stream text COLLATE "C" NOT NULL,
  type text COLLATE "C" NOT NULL,
  state text COLLATE "C" NOT NULL,
  PRIMARY KEY (id)
) WITH (vacuum_truncate=false);
CREATE INDEX tally_of_stream ON "outbox".tally USING btree (stream, grain, starts_at);

CREATE TABLE "outbox".tally_cursor (
  stream text COLLATE "C" NOT NULL,
  counted_until timestamp with time zone NOT NULL,
  checked_until timestamp with time zone NOT NULL,
  tended_at timestamp with time zone NOT NULL,
  PRIMARY KEY (stream)
);

CREATE TABLE "outbox".throttle (
  name text COLLATE "C" NOT NULL,
  revision uuid NOT NULL,
  rules_revision uuid NOT NULL,
  state text NOT NULL,
  PRIMARY KEY (name)
) WITH (fillfactor=20, vacuum_truncate=false, autovacuum_vacuum_scale_factor=0, autovacuum_vacuum_threshold=500);

CREATE TABLE "outbox".throttle_mark (
  id uuid NOT NULL,
  group_id uuid NOT NULL,
  marked_at timestamp with time zone NOT NULL,
  expires_at timestamp with time zone NOT NULL,
  starts integer NOT NULL,
  throttle text COLLATE "C" NOT NULL,
  PRIMARY KEY (id)
) WITH (vacuum_truncate=false);
CREATE INDEX throttle_mark_expiry ON "outbox".throttle_mark USING btree (expires_at);
CREATE INDEX throttle_mark_of_group ON "outbox".throttle_mark USING btree (throttle, group_id, expires_at);

CREATE TABLE "outbox".throttle_rule (
  id uuid NOT NULL,
  throttle text COLLATE "C" NOT NULL,
  group_name text COLLATE "C",
  limits json NOT NULL,
  PRIMARY KEY (id)
);
CREATE INDEX throttle_rule_of_throttle ON "outbox".throttle_rule USING btree (throttle);

CREATE TABLE "outbox".workflow_child (
  id uuid NOT NULL,
  workflow_id uuid NOT NULL,
  step_id uuid NOT NULL,
  ended_at timestamp with time zone,
  ordinal integer NOT NULL,
  state text COLLATE "C" NOT NULL,
  result json,
  error json,
  PRIMARY KEY (id)
) WITH (autovacuum_vacuum_scale_factor=0.05, vacuum_truncate=false);
CREATE INDEX workflow_child_of_step ON "outbox".workflow_child USING btree (workflow_id, step_id, state);

CREATE TABLE "outbox".workflow_signal (
  id uuid NOT NULL,
  workflow_id uuid NOT NULL,
  "position" bigint NOT NULL GENERATED ALWAYS AS IDENTITY,
  sent_at timestamp with time zone NOT NULL,
  seen boolean NOT NULL,
  taken boolean NOT NULL,
  name text COLLATE "C" NOT NULL,
  payload json,
  PRIMARY KEY (id)
) WITH (autovacuum_vacuum_scale_factor=0.05, vacuum_truncate=false);
CREATE INDEX workflow_signal_of_workflow ON "outbox".workflow_signal USING btree (workflow_id, name, taken, "position");
CREATE INDEX workflow_signal_unseen ON "outbox".workflow_signal USING btree ("position") WHERE (NOT seen);

CREATE TABLE "outbox".workflow_step (
  id uuid NOT NULL,
  workflow_id uuid NOT NULL,
  started_at timestamp with time zone NOT NULL,
  finished_at timestamp with time zone,
  due_at timestamp with time zone,
  "position" integer,
  attempts integer NOT NULL,
  total integer NOT NULL,
  launched boolean NOT NULL,
  fail_fast boolean NOT NULL,
  watched boolean NOT NULL,
  redo boolean NOT NULL,
  name text COLLATE "C" NOT NULL,
  kind text COLLATE "C" NOT NULL,
  state text COLLATE "C" NOT NULL,
  awaits text COLLATE "C",
  result json,
  error json,
  PRIMARY KEY (id)
);
CREATE INDEX workflow_step_of_workflow ON "outbox".workflow_step USING btree (workflow_id);
CREATE INDEX workflow_step_watched ON "outbox".workflow_step USING btree (id) WHERE watched;
