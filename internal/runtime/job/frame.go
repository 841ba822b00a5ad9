package job

import (
	"encoding/json"

	"github.com/tidwall/gjson"

	"reins/internal/base/pattern"
	"reins/internal/core/run"
	"reins/internal/wire/bridgeapi"
	"reins/internal/wire/jobframe"
)

const maxFrameBytes = 64 << 10

// scope identifies a job. Frames with other ids are dropped.
type scope struct {
	Tenant, Workspace, Job string
}

// frame is the validated content of a frame. Exactly one of progress, result and audit is set.
type frame struct {
	seq      int64
	progress *jobframe.Progress
	result   *jobframe.Result
	audit    *run.AuditEntry
	// approvalID is never stored. It is only sent back to the agent.
	approvalID string
}

var approvalIDPattern = pattern.New(`[A-Za-z0-9][A-Za-z0-9_-]*`, 1, 128)

// parseFrame copies the known fields of a frame, and leaves out any with the wrong type, range or
// format. It drops a frame that belongs to another job, has an unknown type, or lacks its main field.
func (s scope) parseFrame(data []byte) (f frame, keep bool) {
	if len(data) > maxFrameBytes || !json.Valid(data) {
		return f, false
	}
	doc := gjson.ParseBytes(data)
	p := doc.Get("payload")
	kind := doc.Get("type").Str
	seq := jobframe.Count(doc.Get("seq"))
	sameJob := p.Get("jobId").Str == s.Job || kind == "audit.event" && !p.Get("jobId").Exists()
	if seq == nil || !sameJob || doc.Get("tenantId").Str != s.Tenant || doc.Get("workspaceId").Str != s.Workspace {
		return f, false
	}
	f.seq = int64(*seq)
	switch kind {
	case "job.event":
		f.progress = jobframe.ParseProgress(p)
		f.approvalID = approvalIDPattern.Filter(p.Get("approvalId").Str)
		return f, f.progress.State != ""
	case "job.result":
		f.result = jobframe.ParseResult(p)
		return f, f.result.Outcome != ""
	case "audit.event":
		f.audit = parseAuditEntry(p)
		return f, f.audit != nil
	}
	return f, false
}

func parseAuditEntry(p gjson.Result) *run.AuditEntry {
	kind := map[string]run.AuditKind{"approval_requested": run.AuditApproval, "policy_decision": run.AuditPolicy}[p.Get("action").Str]
	decision := jobframe.OneOf(p.Get("decision"), "allow", "deny", "require_human")
	if kind == "" || decision == "" {
		return nil
	}
	claim := bridgeapi.Claim{Action: run.Action(p.Get("actionType").Str), Tool: p.Get("toolName").Str, Hash: p.Get("requestHash").Str}.Sanitized()
	return &run.AuditEntry{Kind: kind, Decision: decision, Action: claim.Action, Tool: claim.Tool, Hash: claim.Hash, Reported: true}
}
