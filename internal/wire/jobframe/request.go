package jobframe

import (
	"encoding/json"

	"reins/internal/core/run"
	"reins/internal/host/forge"
)

// Request is the body with which a job is submitted to an agent.
type Request struct {
	JobID       string     `json:"jobId"`
	TenantID    string     `json:"tenantId"`
	WorkspaceID string     `json:"workspaceId"`
	Kind        string     `json:"kind"`
	Repo        forge.Repo `json:"repoRef"`
	LLM         struct {
		Alias string `json:"alias"`
		Key   string `json:"key"`
	} `json:"llm"`
	Options    json.RawMessage `json:"options,omitempty"`
	IncidentID string          `json:"incidentId,omitempty"`
	Prompt     struct {
		Text string `json:"text"`
	} `json:"request"`
	WorkspacePath string `json:"workspacePath"`
}

// Cancel is the body of a request to cancel a job.
type Cancel struct {
	Reason string `json:"reason"`
}

// Decision is the body that answers an agent's approval request.
type Decision struct {
	Decision run.ApprovalState `json:"decision"`
	By       string            `json:"decidedBy"`
}
