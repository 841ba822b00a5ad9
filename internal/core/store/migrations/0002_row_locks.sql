-- Nodes of the first format took one lock for every write, and cannot work beside nodes that lock
-- rows. Deleting their rows refuses their next write, and the renamed column keeps them from joining
-- again. Their runs are released by the first new node.
DELETE FROM nodes;
ALTER TABLE nodes RENAME COLUMN home TO data_dir_id;

-- A node behind a connection pooler cannot LISTEN, and polls its mailbox instead.
ALTER TABLE nodes ADD COLUMN polls INTEGER NOT NULL DEFAULT 0;
CREATE TABLE mailbox (
  n      SERIAL_KEY,
  node   BIGINT NOT NULL,
  direct INTEGER NOT NULL,
  body   TEXT NOT NULL
);
CREATE INDEX mailbox_by_node ON mailbox (node);

-- crashes counts how often a gateway has died while it worked on the run, since the run last made
-- progress. A run that is idle, and only waits, is not blamed.
ALTER TABLE queue ADD COLUMN crashes INTEGER NOT NULL DEFAULT 0;
ALTER TABLE queue ADD COLUMN idle INTEGER NOT NULL DEFAULT 0;
