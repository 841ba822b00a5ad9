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
