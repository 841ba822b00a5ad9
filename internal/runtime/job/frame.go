package job

import (
	"encoding/json"
	"regexp"

	"github.com/tidwall/gjson"

	"reins/internal/core/run"
	"reins/internal/wire/bridgeapi"
	"reins/internal/wire/jobframe"
)

const (
	maxFrameBytes = 64 << 10
)

// scope says whose frames are wanted.
type scope struct {
	Tenant, Workspace, Job string
}

// frame is what is kept of a frame. One of its three parts is set.
type frame struct {
	seq      int64
	progress *jobframe.Progress
	result   *jobframe.Result
	audit    *run.AuditEntry
	// approvalIDPattern is only ever sent back to the agent.
	approvalID string
}

var (
	approvalIDPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,127}$`)
)

// parseFrame makes a frame afresh from the fields that it may have, each checked
// for type, range and form. A field that fails is left out. A frame that is
// another's, or of no known type, or lacks its main field, is dropped.
func (s scope) parseFrame(data []byte) (f frame, keep bool) {
	if len(data) > maxFrameBytes || !json.Valid(data) {
		return f, false
	}
	doc := gjson.ParseBytes(data)
	p, kind, seq := doc.Get("payload"), doc.Get("type").Str, jobframe.Count(doc.Get("seq"))
	job := p.Get("jobId")
	if seq == nil || doc.Get("tenantId").Str != s.Tenant || doc.Get("workspaceId").Str != s.Workspace ||
		job.Str != s.Job && (job.Exists() || kind != "audit.event") {
		return f, false
	}
	f.seq = int64(*seq)
	switch kind {
	case "job.event":
		f.progress, f.approvalID = jobframe.ProgressOf(p), jobframe.Matching(p.Get("approvalId"), approvalIDPattern)
		return f, f.progress.State != ""
	case "job.result":
		f.result = jobframe.ResultOf(p)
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
	claim := bridgeapi.Claim{Action: run.Action(p.Get("actionType").Str), Tool: p.Get("toolName").Str, Hash: p.Get("requestHash").Str}.Checked()
	return &run.AuditEntry{Kind: kind, Decision: decision, Action: claim.Action, Tool: claim.Tool, Hash: claim.Hash, Reported: true}
}
