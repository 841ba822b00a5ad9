package bridge

import (
	"encoding/json"

	"reins/internal/core/run"
	"reins/internal/form"
	"reins/internal/host/forge"
)

// The forms of what an outside agent may name. They leave no room for content.
var (
	actionName  = form.Of(`^[A-Z][A-Z0-9_]{0,63}$`)
	toolName    = form.Of(`^[A-Za-z0-9_.-]{0,64}$`)
	requestHash = form.Of(`^[0-9a-fA-F]{64}$`)
)

// Claim is an outside agent's word on what it is about to do.
type Claim struct {
	Action run.Action `json:"actionType"`
	Tool   string     `json:"toolName"`
	Hash   string     `json:"requestHash"`
}

// Checked returns the claim without the fields that are not in their form.
func (c Claim) Checked() Claim {
	return Claim{Action: run.Action(actionName.FindString(string(c.Action))), Tool: toolName.FindString(c.Tool), Hash: requestHash.FindString(c.Hash)}
}

// Intent refuses a claim that is incomplete or not in its form.
func (c Claim) Intent() (run.Intent, error) {
	if c != c.Checked() || c.Action == "" || c.Hash == "" {
		return run.Intent{}, run.Errorf(run.CodeInvalid, "actionType must match %s, toolName %s, and requestHash %s", actionName, toolName, requestHash)
	}
	return run.Intent{Action: c.Action, Tool: c.Tool, Hash: c.Hash}, nil
}

type policyRequest struct {
	Type    string          `json:"type"`
	Payload json.RawMessage `json:"payload"`
}

type policyPayload struct {
	Claim
	JobID string            `json:"jobId"`
	Repos []json.RawMessage `json:"repoRefs"`
}

// PolicyAnswer is the answer to a policy check.
type PolicyAnswer struct {
	Decision string `json:"decision"`
	Reason   string `json:"reason"`
	Hash     string `json:"requestHash"`
}

func (c *call) checkPolicy() error {
	var req policyRequest
	var p policyPayload
	var repo forge.Repo
	if run.DecodeStrict(c.body, &req) != nil || req.Type != "policy.check" || run.Decode(req.Payload, &p) != nil {
		return run.Errorf(run.CodeInvalid, `the body must be exactly {"type": "policy.check", "payload": {…}}`)
	}
	intent, err := p.Intent()
	switch {
	case err != nil:
		return err
	case p.JobID == "" || len(p.Repos) != 1 || run.DecodeStrict(p.Repos[0], &repo) != nil || repo.Provider == "" || repo.Org == "" || repo.Repo == "":
		return run.Errorf(run.CodeInvalid, "the payload needs a jobId, and repoRefs with exactly one {provider, org, repo}")
	case p.JobID != c.JobID || repo != c.Repo:
		return run.Errorf(run.CodeForbidden, "that is not the active job and its repository")
	}
	effect, reason, err := c.task.Guard.Judge(c.ctx, intent)
	if err != nil {
		return err
	}
	return c.json(PolicyAnswer{map[run.Effect]string{run.Allow: "allow", run.Ask: "require_human", run.Deny: "deny"}[effect], reason, p.Hash})
}
