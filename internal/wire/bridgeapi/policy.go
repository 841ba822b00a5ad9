package bridgeapi

import (
	"regexp"

	"reins/internal/core/run"
)

// The forms of what an outside agent may name. They leave no room for content.
var (
	actionName  = regexp.MustCompile(`^[A-Z][A-Z0-9_]{0,63}$`)
	toolName    = regexp.MustCompile(`^[A-Za-z0-9_.-]{0,64}$`)
	requestHash = regexp.MustCompile(`^[0-9a-fA-F]{64}$`)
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

// PolicyAnswer is the answer to a policy check.
type PolicyAnswer struct {
	Decision string `json:"decision"`
	Reason   string `json:"reason"`
	Hash     string `json:"requestHash"`
}
