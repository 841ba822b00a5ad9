-- Who reads a session; see package audience. It outlasts the key. The owner's
-- sessions, of which each run may make one, stay out of the index.
ALTER TABLE sessions ADD COLUMN audience TEXT NOT NULL DEFAULT '';
CREATE INDEX sessions_by_audience ON sessions (agent, audience, updated_at) WHERE audience <> 'owner';
