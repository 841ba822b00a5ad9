-- unpriced_tokens counts the tokens whose cost is not known, and so is not in cost_usd.
ALTER TABLE spend ADD COLUMN unpriced_tokens BIGINT NOT NULL DEFAULT 0;
ALTER TABLE holds ADD COLUMN unpriced_tokens BIGINT NOT NULL DEFAULT 0;
