package run

// RemoteSettings are the settings of an agent on a runner that are the gateway's to decide.
type RemoteSettings struct {
	Instructions string            `json:"instructions,omitempty"`
	Model        string            `json:"model,omitempty"`
	ModelMap     map[string]string `json:"model_map,omitempty"`
	Thinking     Thinking          `json:"thinking,omitempty"`
	Budget       Budget            `json:"budget"`
	// AllowanceUSD is what the gateway has set aside of the agent's day for the run.
	AllowanceUSD float64 `json:"allowance_usd"`
	Policy       Policy  `json:"policy"`
	DLP          DLP     `json:"dlp,omitempty"`
}

// Spent is model use that was measured elsewhere.
type Spent struct {
	Model ModelRef `json:"model"`
	Usage Usage    `json:"usage"`
}

// RunnerInfo is a runner's account of itself.
type RunnerInfo struct {
	Version  string   `json:"version"`
	Platform string   `json:"platform"`
	Share    string   `json:"share"`
	Agents   []string `json:"agents"`
}

// PolicyDecision is a gateway's word on an intent of an agent on a runner, with that agent's score.
type PolicyDecision struct {
	Effect Effect `json:"decision"`
	Reason string `json:"reason"`
	Score  int    `json:"score"`
}

// AllowanceID is the id of the Hold that stands for all that a run on a runner may spend.
func AllowanceID(runID string) string { return "allowance " + runID }
