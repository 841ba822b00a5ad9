package bridge

import (
	"encoding/json"

	"reins/internal/core/run"
	"reins/internal/host/forge"
	"reins/internal/wire/bridgeapi"
)

type policyRequest struct {
	Type    string          `json:"type"`
	Payload json.RawMessage `json:"payload"`
}

type policyPayload struct {
	bridgeapi.Claim
	JobID string            `json:"jobId"`
	Repos []json.RawMessage `json:"repoRefs"`
}

func (r *request) checkPolicy() error {
	var req policyRequest
	var p policyPayload
	var repo forge.Repo
	if run.DecodeStrict(r.body, &req) != nil || req.Type != "policy.check" || run.Decode(req.Payload, &p) != nil {
		return run.Errorf(run.CodeInvalid, `the body must be exactly {"type": "policy.check", "payload": {…}}`)
	}
	hasRepo := len(p.Repos) == 1 && run.DecodeStrict(p.Repos[0], &repo) == nil
	intent, err := p.Intent()
	switch {
	case err != nil:
		return err
	case p.JobID == "" || !hasRepo || repo.Provider == "" || repo.Org == "" || repo.Repo == "":
		return run.Errorf(run.CodeInvalid, "the payload needs a jobId, and repoRefs with exactly one {provider, org, repo}")
	case p.JobID != r.JobID || repo != r.Repo:
		return run.Errorf(run.CodeForbidden, "that is not the active job and its repository")
	}
	effect, reason, err := r.task.Guard.Evaluate(r.ctx, intent)
	if err != nil {
		return err
	}
	decision := map[run.Effect]string{run.Allow: "allow", run.Ask: "require_human", run.Deny: "deny"}[effect]
	return r.writeJSON(bridgeapi.PolicyAnswer{Decision: decision, Reason: reason, Hash: p.Hash})
}
