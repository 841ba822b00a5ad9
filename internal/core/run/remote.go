package run

// RemoteSettings are the settings that the gateway decides for an agent on a runner. They are sent
// with each run.
type RemoteSettings struct {
	Instructions string            `json:"instructions,omitempty"`
	Model        string            `json:"model,omitempty"`
	ModelMap     map[string]string `json:"model_map,omitempty"`
	Thinking     Thinking          `json:"thinking,omitempty"`
	Budget       Budget            `json:"budget"`
	// AllowanceUSD is the part of the agent's daily budget that the gateway reserved for the run.
	AllowanceUSD float64 `json:"allowance_usd"`
	Policy       Policy  `json:"policy"`
	DLP          DLP     `json:"dlp,omitempty"`
}

// RemoteUsage is model usage that a runner measured.
type RemoteUsage struct {
	Model ModelRef `json:"model"`
	Usage Usage    `json:"usage"`
}

// RunnerInfo is what a runner reports about itself.
type RunnerInfo struct {
	Version  string   `json:"version"`
	Platform string   `json:"platform"`
	Share    string   `json:"share"`
	Agents   []string `json:"agents"`
}

// PolicyDecision is the gateway's answer to a runner's policy check. It includes the agent's credit
// score.
type PolicyDecision struct {
	Effect Effect `json:"decision"`
	Reason string `json:"reason"`
	Score  int    `json:"score"`
}

// AllowanceID is the id of the Reservation that covers all that a run on a runner may spend.
func AllowanceID(runID string) string { return "allowance " + runID }
