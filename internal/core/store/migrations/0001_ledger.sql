-- One text serves both databases. SERIAL_KEY, BYTES and CLUSTERED are replaced
-- for each; see dialect.go. Times are Unix milliseconds. What people and models
-- write is kept in JSON columns, where any character is safe.

-- A session that was reset or deleted has no key. It stays, like one made for a
-- single run, until retention removes it with its messages and files.
CREATE TABLE sessions (
  id         TEXT PRIMARY KEY,
  key        TEXT UNIQUE,
  agent      TEXT NOT NULL,
  expires    INTEGER NOT NULL,
  audience   TEXT NOT NULL DEFAULT '',
  label      TEXT NOT NULL,
  spawned_by TEXT NOT NULL,
  settings   TEXT NOT NULL,
  totals     TEXT NOT NULL,
  created_at BIGINT NOT NULL,
  updated_at BIGINT NOT NULL
);
CREATE INDEX sessions_by_update ON sessions (updated_at, id);
-- Who reads a session outlasts its key; see package audience. The owner's sessions,
-- of which each run may make one, stay out of the index.
CREATE INDEX sessions_by_audience ON sessions (agent, audience, updated_at) WHERE audience <> 'owner';

CREATE TABLE messages (
  session_id TEXT NOT NULL,
  seq        BIGINT NOT NULL,
  run_id     TEXT NOT NULL,
  created_at BIGINT NOT NULL,
  body       TEXT NOT NULL,
  PRIMARY KEY (session_id, seq)
);

CREATE TABLE files (
  session_id TEXT NOT NULL,
  id         TEXT NOT NULL,
  data       BYTES NOT NULL,
  PRIMARY KEY (session_id, id)
);

-- n is the order in which runs were accepted.
CREATE TABLE runs (
  n               SERIAL_KEY,
  id              TEXT NOT NULL UNIQUE,
  door            TEXT NOT NULL,
  idempotency_key TEXT,
  fingerprint     TEXT NOT NULL,
  agent           TEXT NOT NULL,
  session_key     TEXT NOT NULL,
  session_id      TEXT NOT NULL,
  state           TEXT NOT NULL,
  created_at      BIGINT NOT NULL,
  started_at      BIGINT NOT NULL,
  ended_at        BIGINT NOT NULL,
  usage           TEXT NOT NULL,
  input           TEXT NOT NULL,
  outcome         TEXT NOT NULL,
  runner          TEXT NOT NULL DEFAULT ''
);
CREATE UNIQUE INDEX runs_by_key ON runs (door, idempotency_key) WHERE idempotency_key IS NOT NULL;
CREATE INDEX runs_by_session ON runs (session_key, n);
CREATE INDEX runs_by_agent ON runs (agent, n);
CREATE INDEX runs_by_state ON runs (state, n) WHERE state <> 'succeeded';

CREATE TABLE events (
  run        BIGINT NOT NULL,
  seq        BIGINT NOT NULL,
  stream     TEXT NOT NULL,
  created_at BIGINT NOT NULL,
  data       TEXT NOT NULL,
  PRIMARY KEY (run, seq)
) CLUSTERED;

-- One row for each run that has not ended; see the package comment.
CREATE TABLE queue (
  run         BIGINT NOT NULL PRIMARY KEY,
  agent       TEXT NOT NULL,
  session_key TEXT NOT NULL,
  status      TEXT NOT NULL,
  node        BIGINT NOT NULL DEFAULT 0,
  claim       BIGINT NOT NULL DEFAULT 0,
  step        BIGINT NOT NULL DEFAULT 0,
  cancelled   INTEGER NOT NULL DEFAULT 0,
  worked_ms   BIGINT NOT NULL DEFAULT 0,
  runner      TEXT NOT NULL DEFAULT '',
  reported    BIGINT NOT NULL DEFAULT 0,
  parent      TEXT,
  checkpoint  TEXT
) CLUSTERED;
CREATE INDEX queue_by_session ON queue (session_key, run);
CREATE INDEX queue_by_parent ON queue (parent) WHERE parent IS NOT NULL;
CREATE INDEX queue_ready ON queue (agent, run) WHERE status = 'ready';

-- On PostgreSQL: the gateways that are running. seen_at is by the server's clock.
CREATE TABLE nodes (
  n            SERIAL_KEY,
  name         TEXT NOT NULL UNIQUE,
  home         TEXT NOT NULL,
  version      TEXT NOT NULL,
  key_digest   TEXT NOT NULL,
  token_digest TEXT NOT NULL,
  may_lead     INTEGER NOT NULL,
  joined_at    BIGINT NOT NULL,
  seen_at      BIGINT NOT NULL
);

CREATE TABLE agents (
  id         TEXT PRIMARY KEY,
  settings   TEXT NOT NULL,
  created_at BIGINT NOT NULL
);

CREATE TABLE tokens (
  name       TEXT PRIMARY KEY,
  hash       TEXT NOT NULL UNIQUE,
  scopes     TEXT NOT NULL,
  created_at BIGINT NOT NULL
);

-- Single values: the tenant id, the head of the audit chain, and channels' notes.
CREATE TABLE facts (
  name  TEXT PRIMARY KEY,
  value TEXT NOT NULL
);

-- What is set aside for each model call that is under way, and each run on a runner.
CREATE TABLE holds (
  id            TEXT PRIMARY KEY,
  run           BIGINT NOT NULL,
  agent         TEXT NOT NULL,
  day           TEXT NOT NULL,
  provider      TEXT NOT NULL,
  model         TEXT NOT NULL,
  input_tokens  BIGINT NOT NULL,
  output_tokens BIGINT NOT NULL,
  cost_usd      DOUBLE PRECISION NOT NULL
) CLUSTERED;

-- Kept for ever. Days are UTC dates.
CREATE TABLE spend (
  day                TEXT NOT NULL,
  agent              TEXT NOT NULL,
  provider           TEXT NOT NULL,
  model              TEXT NOT NULL,
  calls              BIGINT NOT NULL,
  input_tokens       BIGINT NOT NULL,
  output_tokens      BIGINT NOT NULL,
  cache_read_tokens  BIGINT NOT NULL,
  cache_write_tokens BIGINT NOT NULL,
  cost_usd           DOUBLE PRECISION NOT NULL,
  PRIMARY KEY (day, agent, provider, model)
) CLUSTERED;

CREATE TABLE approvals (
  n            SERIAL_KEY,
  id           TEXT NOT NULL UNIQUE,
  run_id       TEXT NOT NULL,
  key          TEXT NOT NULL,
  request_hash TEXT NOT NULL,
  agent        TEXT NOT NULL,
  session_key  TEXT NOT NULL,
  state        TEXT NOT NULL,
  action       TEXT NOT NULL,
  tool         TEXT NOT NULL,
  grantable    INTEGER NOT NULL,
  standing     INTEGER NOT NULL,
  created_at   BIGINT NOT NULL,
  expires_at   BIGINT NOT NULL,
  decided_at   BIGINT NOT NULL,
  decided_by   TEXT NOT NULL,
  summary      TEXT NOT NULL,
  UNIQUE (run_id, key, request_hash)
);
CREATE INDEX approvals_pending ON approvals (n) WHERE state = 'pending';
CREATE INDEX approvals_standing ON approvals (agent, request_hash) WHERE standing = 1;

-- Kept for ever. See package audit for the chain.
CREATE TABLE audit (
  seq    BIGINT NOT NULL PRIMARY KEY,
  run_id TEXT NOT NULL,
  body   TEXT NOT NULL,
  hash   TEXT NOT NULL
) CLUSTERED;
CREATE INDEX audit_by_run ON audit (run_id, seq);

-- Each change to an agent's credit. The one with the highest n has its state.
CREATE TABLE credit (
  agent      TEXT NOT NULL,
  n          BIGINT NOT NULL,
  run_id     TEXT NOT NULL,
  seq        BIGINT NOT NULL,
  class      TEXT NOT NULL,
  quality    INTEGER NOT NULL,
  before     TEXT NOT NULL,
  after      TEXT NOT NULL,
  created_at BIGINT NOT NULL,
  PRIMARY KEY (agent, n)
) CLUSTERED;

CREATE TABLE webhooks (
  agent    TEXT PRIMARY KEY,
  digest   TEXT NOT NULL UNIQUE,
  sealed   BYTES NOT NULL,
  disabled INTEGER NOT NULL,
  polled_at BIGINT NOT NULL DEFAULT 0
);

-- A webhook run's first callback. A row with no body takes none in time.
CREATE TABLE callbacks (
  run_id TEXT PRIMARY KEY,
  late   INTEGER NOT NULL,
  body   TEXT
);

-- The console's sessions and one-time links, each standing for a token.
CREATE TABLE signins (
  hash       TEXT PRIMARY KEY,
  token_hash TEXT NOT NULL,
  expires_at BIGINT NOT NULL
);

-- What is to be said in a chat, or has been. n is the order within a chat. A
-- letter's own files are in files, under its id.
CREATE TABLE outbox (
  n          SERIAL_KEY,
  id         TEXT NOT NULL UNIQUE,
  run_id     TEXT NOT NULL,
  channel    TEXT NOT NULL,
  recipient  TEXT NOT NULL,
  state      TEXT NOT NULL,
  created_at BIGINT NOT NULL,
  due_at     BIGINT NOT NULL,
  transit    TEXT NOT NULL,
  contents   TEXT NOT NULL
);
CREATE INDEX outbox_unsent ON outbox (channel, state, recipient, n) WHERE state <> 'sent';

-- Strangers who have written to a channel, and those of them who were admitted.
CREATE TABLE pairings (
  code       TEXT PRIMARY KEY,
  channel    TEXT NOT NULL,
  person     TEXT NOT NULL,
  name       TEXT NOT NULL,
  admitted   INTEGER NOT NULL,
  created_at BIGINT NOT NULL,
  UNIQUE (channel, person)
);

-- A runner has a token until it joins, and a key from then on. last_seq is the
-- latest of its reports that has been dealt with.
CREATE TABLE runners (
  name       TEXT PRIMARY KEY,
  token_hash TEXT UNIQUE,
  public_key TEXT UNIQUE,
  last_seq   BIGINT NOT NULL,
  info       TEXT NOT NULL,
  created_at BIGINT NOT NULL,
  seen_at    BIGINT NOT NULL
);

-- On a gateway: the reports of each run that is on a runner, until it ends.
CREATE TABLE reports_in (
  run  BIGINT NOT NULL,
  seq  BIGINT NOT NULL,
  body TEXT NOT NULL,
  PRIMARY KEY (run, seq)
);

-- On a runner: the reports that the gateway has not acknowledged.
CREATE TABLE reports_out (
  seq    BIGINT NOT NULL PRIMARY KEY,
  run_id TEXT NOT NULL,
  body   TEXT NOT NULL
);

-- On a runner: the last of each run's events that has been reported.
CREATE TABLE reported (
  run_id     TEXT PRIMARY KEY,
  event      BIGINT NOT NULL,
  done       INTEGER NOT NULL,
  updated_at BIGINT NOT NULL
);

-- The columns beside body repeat parts of it: what the clock and the limits go by.
CREATE TABLE schedules (
  id         TEXT PRIMARY KEY,
  agent      TEXT NOT NULL,
  maker      TEXT NOT NULL,
  heartbeat  INTEGER NOT NULL,
  created_at BIGINT NOT NULL,
  next_at    BIGINT NOT NULL,
  fired_at   BIGINT NOT NULL,
  open_run   TEXT NOT NULL,
  body       TEXT NOT NULL
);
