package client

// Heartbeat has an agent look at its checklist at intervals.
type Heartbeat struct {
	Every       string `json:"every"`
	ActiveHours string `json:"active_hours,omitempty"`
	Model       string `json:"model,omitempty"`
}
