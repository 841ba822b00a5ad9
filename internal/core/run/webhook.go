package run

import (
	"encoding/json"
	"slices"
	"time"
)

// Report is something that a webhook agent says it did. It is never scored.
type Report struct {
	Type    string          `json:"event_type"`
	Success bool            `json:"success"`
	Seconds float64         `json:"execution_time"`
	Tokens  float64         `json:"token_cost"`
	Quality *float64        `json:"quality_score"`
	Detail  json.RawMessage `json:"detail,omitempty"`
}

// The types of Report that Reins knows. Agents may not send the last three.
const (
	TaskStarted      = "TASK_STARTED"
	ToolExecuted     = "TOOL_EXECUTED"
	TaskCompleted    = "TASK_COMPLETED"
	TaskFailed       = "TASK_FAILED"
	VerifiedComplete = "VERIFIED_TASK_COMPLETED"
	VerifiedFailed   = "VERIFIED_TASK_FAILED"
	RunScored        = "RUN_SCORED"
)

// Dispatch is the data of an event of the dispatch stream: an attempt to hand a
// run to a webhook agent or, with no Attempt, other proof that the agent has it.
type Dispatch struct {
	Attempt   int    `json:"attempt,omitempty"`
	Delivered bool   `json:"delivered"`
	Status    int    `json:"status,omitempty"`
	Millis    int64  `json:"duration_ms"`
	Error     string `json:"error,omitempty"`
}

// SelfReport is the Result of a webhook agent's run: the agent's own account of its work.
type SelfReport struct {
	Success    bool       `json:"success"`
	Plan       string     `json:"plan"`
	Quality    *float64   `json:"qualityScore"`
	Evaluation string     `json:"evaluation"`
	Seconds    float64    `json:"executionTime"`
	Tokens     float64    `json:"tokenCost"`
	Artifacts  []FileInfo `json:"artifacts"`
}

// Callback is a webhook agent's answer, as it is stored when it arrives.
type Callback struct {
	SelfReport
	Output  string   `json:"output"`
	Error   string   `json:"error,omitempty"`
	Reports []Report `json:"events,omitempty"`
	// Late marks a callback that came after its run had ended.
	Late bool `json:"-"`
}

// WebhookStatus is the state of a webhook or pull agent's connection to the gateway.
type WebhookStatus struct {
	HasSecret bool
	// Disabled is set once its URL has answered 410.
	Disabled bool
	// PolledAt is when its worker last asked for a task, since the gateway started.
	PolledAt time.Time
}

// Limits on the attachments that a webhook agent can be sent.
const (
	MaxTaskImages     = 4
	MaxTaskImageBytes = 5 << 20
)

// CheckTaskImages refuses attachments that a webhook agent cannot be sent.
func CheckTaskImages(files []FileInfo) error {
	if len(files) > MaxTaskImages || slices.ContainsFunc(files, func(f FileInfo) bool { return !f.IsImage() || f.Size > MaxTaskImageBytes }) {
		return Errorf(CodeInvalid, "a task takes up to %d images, as PNG, JPEG, GIF or WebP of %d MiB each, and no other files", MaxTaskImages, MaxTaskImageBytes>>20)
	}
	return nil
}
