package client

// Heartbeat has an agent look at its checklist at intervals.
type Heartbeat struct {
	Every string `json:"every"`
}
