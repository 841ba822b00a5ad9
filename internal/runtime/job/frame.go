package job

import (
	"cmp"
	"encoding/json"
	"math"
	"net/url"
	"regexp"
	"slices"

	"github.com/tidwall/gjson"

	"reins/internal/guard/bridge"
	"reins/internal/run"
)

const (
	maxFrameBytes = 64 << 10
	codeUnknown   = "unknown"

	stateWaiting = "waiting_approval"
)

// scope says whose frames are wanted.
type scope struct {
	Tenant, Workspace, Job string
}

// frame is what is kept of a frame. One of its three parts is set.
type frame struct {
	seq      int64
	progress *progress
	result   *result
	report   *run.AuditEntry
	// approvalID is only ever sent back to the agent.
	approvalID string
}

// progress is the data of an event of the job stream.
type progress struct {
	State        string `json:"state"`
	Phase        string `json:"phase,omitempty"`
	Iteration    *int   `json:"iteration,omitempty"`
	FilesRead    *int   `json:"filesRead,omitempty"`
	FilesChanged *int   `json:"filesChanged,omitempty"`
	ErrorCode    string `json:"errorCode,omitempty"`
}

var (
	branchName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._/-]{0,199}$`)
	commitSHA  = regexp.MustCompile(`^[0-9a-f]{7,64}$`)
	sha256Hex  = regexp.MustCompile(`^[0-9a-f]{64}$`)
	plainURL   = regexp.MustCompile(`^https://[A-Za-z0-9.:-]{1,253}/[A-Za-z0-9._~%/-]{1,256}$`)
	approvalID = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,127}$`)
)

// rebuild makes a frame afresh from the fields that it may have, each checked
// for type, range and form. A field that fails is left out. A frame that is
// another's, or of no known type, or lacks its main field, is dropped.
func (s scope) rebuild(data []byte) (f frame, keep bool) {
	if len(data) > maxFrameBytes || !json.Valid(data) {
		return f, false
	}
	doc := gjson.ParseBytes(data)
	p, kind, seq := doc.Get("payload"), doc.Get("type").Str, count(doc.Get("seq"))
	job := p.Get("jobId")
	if seq == nil || doc.Get("tenantId").Str != s.Tenant || doc.Get("workspaceId").Str != s.Workspace ||
		job.Str != s.Job && (job.Exists() || kind != "audit.event") {
		return f, false
	}
	f.seq = int64(*seq)
	switch kind {
	case "job.event":
		f.progress, f.approvalID = progressOf(p), matching(p.Get("approvalId"), approvalID)
		return f, f.progress.State != ""
	case "job.result":
		f.result = resultOf(p)
		return f, f.result.Outcome != ""
	case "audit.event":
		f.report = reportOf(p)
		return f, f.report != nil
	}
	return f, false
}

func progressOf(p gjson.Result) *progress {
	out := &progress{
		State:     oneOf(p.Get("state"), "running", stateWaiting, "succeeded", "failed", "cancelled"),
		Phase:     oneOf(p.Get("phase"), "context", "plan", "edit", "validate", "done"),
		Iteration: count(p.Get("iteration")), FilesRead: count(p.Get("filesRead")), FilesChanged: count(p.Get("filesChanged")),
	}
	if code := p.Get("errorCode"); code.Type != gjson.Null {
		out.ErrorCode = cmp.Or(oneOf(code, "none", "tests_failed", "policy_denied", "cancelled", "llm_error", "budget_exceeded"), codeUnknown)
	}
	return out
}

func resultOf(p gjson.Result) *result {
	out := &result{
		Outcome: oneOf(p.Get("outcome"), "pr_opened", "no_change", "failed", "cancelled"),
		PRURL:   matching(p.Get("prUrl"), plainURL), Branch: matching(p.Get("branch"), branchName),
		CommitSHA: matching(p.Get("commitSha"), commitSHA), DiffSHA256: matching(p.Get("diffSha256"), sha256Hex),
		FilesChanged: count(p.Get("filesChangedCount")),
		Tests:        tests{count(p.Get("tests.pass")), count(p.Get("tests.fail")), count(p.Get("tests.skip"))},
	}
	if _, err := url.Parse(out.PRURL); err != nil {
		out.PRURL = ""
	}
	return out
}

func reportOf(p gjson.Result) *run.AuditEntry {
	kind := map[string]run.AuditKind{"approval_requested": run.AuditApproval, "policy_decision": run.AuditPolicy}[p.Get("action").Str]
	decision := oneOf(p.Get("decision"), "allow", "deny", "require_human")
	if kind == "" || decision == "" {
		return nil
	}
	claim := bridge.Claim{Action: run.Action(p.Get("actionType").Str), Tool: p.Get("toolName").Str, Hash: p.Get("requestHash").Str}.Checked()
	return &run.AuditEntry{Kind: kind, Decision: decision, Action: claim.Action, Tool: claim.Tool, Hash: claim.Hash, Reported: true}
}

func oneOf(v gjson.Result, allowed ...string) string {
	if i := slices.Index(allowed, v.Str); i >= 0 {
		return allowed[i]
	}
	return ""
}

func matching(v gjson.Result, form *regexp.Regexp) string {
	if form.MatchString(v.Str) {
		return v.Str
	}
	return ""
}

func count(v gjson.Result) *int {
	if v.Type != gjson.Number || v.Num < 0 || v.Num > 1e9 || v.Num != math.Trunc(v.Num) {
		return nil
	}
	return new(int(v.Num))
}
