-- unpriced_tokens counts the tokens whose cost is not known, and so is not in cost_usd.
ALTER TABLE spend ADD COLUMN unpriced_tokens BIGINT NOT NULL DEFAULT 0;
ALTER TABLE holds ADD COLUMN unpriced_tokens BIGINT NOT NULL DEFAULT 0;

-- report is what the guard saw of the run.
ALTER TABLE runs ADD COLUMN report TEXT NOT NULL DEFAULT '{}';

-- An approval that lasts covers the later actions with its grant_hash. In earlier formats only a
-- command's approval could last, and it covered the same command.
ALTER TABLE approvals ADD COLUMN question TEXT NOT NULL DEFAULT '{}';
ALTER TABLE approvals ADD COLUMN grant_hash TEXT NOT NULL DEFAULT '';
ALTER TABLE approvals ADD COLUMN scope TEXT NOT NULL DEFAULT '';
UPDATE approvals SET grant_hash = request_hash, question = '{"choices":["once","always"],"covers":"this exact command"}' WHERE grantable = 1;
UPDATE approvals SET scope = CASE WHEN standing = 1 THEN 'always' ELSE 'once' END WHERE state = 'approved';
ALTER TABLE approvals DROP COLUMN grantable;
DROP INDEX approvals_standing;
CREATE INDEX approvals_standing ON approvals (agent, grant_hash) WHERE standing = 1;
