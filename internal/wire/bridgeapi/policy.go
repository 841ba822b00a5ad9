package bridgeapi

import (
	"reins/internal/base/pattern"
	"reins/internal/core/run"
)

// The patterns of a claim's fields. They are too strict to carry free text.
var (
	actionName  = pattern.New(`[A-Z][A-Z0-9_]*`, 1, 64)
	toolName    = pattern.New(`[A-Za-z0-9_.-]*`, 0, 64)
	requestHash = pattern.New(`[0-9a-fA-F]+`, 64, 64)
)

// Claim is an outside agent's own, unverified statement of what it is about to do.
type Claim struct {
	Action run.Action `json:"actionType"`
	Tool   string     `json:"toolName"`
	Hash   string     `json:"requestHash"`
}

// Sanitized returns the claim with every invalid field cleared.
func (c Claim) Sanitized() Claim {
	return Claim{Action: run.Action(actionName.Filter(string(c.Action))), Tool: toolName.Filter(c.Tool), Hash: requestHash.Filter(c.Hash)}
}

// Intent converts the claim to an intent. It fails if a field is invalid or a required one is
// missing.
func (c Claim) Intent() (run.Intent, error) {
	if c != c.Sanitized() || c.Action == "" || c.Hash == "" {
		return run.Intent{}, run.Errorf(run.CodeInvalid,
			"actionType must match ^[A-Z][A-Z0-9_]{0,63}$, toolName ^[A-Za-z0-9_.-]{0,64}$, and requestHash ^[0-9a-fA-F]{64}$")
	}
	return run.Intent{Action: c.Action, Tool: c.Tool, Hash: c.Hash}, nil
}

// PolicyAnswer is the answer to a policy check.
type PolicyAnswer struct {
	Decision string `json:"decision"`
	Reason   string `json:"reason"`
	Hash     string `json:"requestHash"`
}
