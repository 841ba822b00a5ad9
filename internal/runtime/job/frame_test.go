package job

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"reins/internal/core/run"
)

var (
	ours  = scope{Tenant: "t", Workspace: "w", Job: "j"}
	hex64 = strings.Repeat("c", 64)
)

func framed(kind, fields string) string {
	return fmt.Sprintf(`{"seq":1,"type":%q,"tenantId":"t","workspaceId":"w","payload":{"jobId":"j",%s}}`, kind, fields)
}

// kept returns the JSON that would be stored for a frame, or "" if the frame is dropped.
func kept(data string) string {
	switch f, keep := ours.parseFrame([]byte(data)); {
	case !keep:
		return ""
	case f.progress != nil:
		return string(run.JSON(f.progress))
	case f.result != nil:
		return string(run.JSON(f.result))
	default:
		return strings.Replace(string(run.JSON(f.audit)), `"seq":0,"time":"0001-01-01T00:00:00Z",`, "", 1)
	}
}

func frameCases() [][2]string {
	const (
		progress = `"state":"running","phase":"edit","iteration":0,"filesRead":2,"filesChanged":3,"errorCode":"none"`
		running  = `{"state":"running"}`
		opened   = `{"outcome":"pr_opened"}`
	)
	result := `"outcome":"pr_opened","prUrl":"https://example.com/a/pull/7","branch":"fix/a-1","commitSha":"abc1234","filesChangedCount":1,"diffSha256":"` +
		hex64 + `","tests":{"pass":1,"fail":0,"skip":2}`
	event := func(more string) string { return framed("job.event", `"state":"running"`+more) }
	pr := func(more string) string { return framed("job.result", `"outcome":"pr_opened"`+more) }
	changed := func(old, with string) string { return strings.Replace(event(""), old, with, 1) }
	audit := framed("audit.event", `"action":"policy_decision","decision":"deny","actionType":"APPLY_PATCH","toolName":"edit","requestHash":"`+hex64+`","prompt":"x"`)
	return [][2]string{
		{framed("job.event", progress+`,"message":"x","model":"x","tokensIn":5,"approvalId":"a1"`), "{" + progress + "}"},
		{framed("job.result", result+`,"summary":"x","costUsd":1`), "{" + result + "}"},
		{strings.Replace(audit, `"jobId":"j",`, "", 1),
			`{"kind":"policy","decision":"deny","action":"APPLY_PATCH","tool":"edit","request_hash":"` + hex64 + `","reported_by_agent":true}`},

		{event(`,"errorCode":"a message"`), `{"state":"running","errorCode":"unknown"}`},
		{event(`,"errorCode":{"a":1}`), `{"state":"running","errorCode":"unknown"}`},
		{event(`,"errorCode":null,"phase":"Edit","iteration":-1,"filesRead":1.5,"filesChanged":"3"`), running},
		{event(`,"phase":["edit"],"iteration":1e400,"filesRead":12345678901,"filesChanged":true`), running},
		{pr(`,"prUrl":"http://example.com/7","branch":"a b","commitSha":"main","diffSha256":"abc","tests":[1]`), opened},
		{pr(`,"prUrl":"javascript:alert(1)","branch":"--force","tests":{"pass":"x","log":"x"}`), opened},
		{pr(`,"prUrl":"https://user:word@example.com/7","branch":"main\n"`), opened},
		{pr(`,"prUrl":"https://example.com/7?text=x"`), opened},
		{pr(`,"prUrl":"https://example.com/%zz"`), opened},
		{framed("audit.event", `"action":"approval_requested","decision":"require_human","actionType":"a b","toolName":"/etc/x","requestHash":"x"`),
			`{"kind":"approval","decision":"require_human","reported_by_agent":true}`},

		{changed(`"t"`, `"other"`)}, {changed(`"w"`, `"other"`)}, {changed(`"j"`, `"other"`)}, {changed(`"jobId":"j",`, "")},
		{changed("job.event", "job.log")}, {changed("running", "resting")}, {changed(`"seq":1,`, "")}, {changed(":1,", `:"1",`)},
		{strings.Replace(audit, `"j"`, `"other"`, 1)}, {strings.Replace(audit, "policy_decision", "config_applied", 1)},
		{framed("job.result", `"outcome":"won"`)}, {event("") + "}"}, {"[" + event("") + "]"}, {""},
		{event(`,"pad":"` + strings.Repeat("x", maxFrameBytes) + `"`)},
	}
}

func TestParseFrame(t *testing.T) {
	for _, c := range frameCases() {
		if got := kept(c[0]); got != c[1] {
			t.Errorf("of %.300s\n got %s\nwant %s", c[0], got, c[1])
		}
	}
}

func FuzzParseFrame(f *testing.F) {
	const number = `\d{1,10}`
	patterns := map[string]*regexp.Regexp{}
	for name, pattern := range map[string]string{
		"state": `"(running|waiting_approval|succeeded|failed|cancelled)"`, "phase": `"(context|plan|edit|validate|done)"`,
		"iteration": number, "filesRead": number, "filesChanged": number, "filesChangedCount": number,
		"errorCode": `"(none|tests_failed|policy_denied|cancelled|llm_error|budget_exceeded|unknown)"`,
		"outcome":   `"(pr_opened|no_change|failed|cancelled)"`, "prUrl": `"https://[\w.:~%/-]{1,512}"`, "branch": `"\w[\w./-]{0,199}"`,
		"commitSha": `"[0-9a-f]{7,64}"`, "diffSha256": `"[0-9a-f]{64}"`, "tests": `\{("(pass|fail|skip)":` + number + `,?)+\}`,
		"kind": `"(policy|approval)"`, "decision": `"(allow|deny|require_human)"`, "action": `"[A-Z][A-Z0-9_]{0,63}"`,
		"tool": `"[\w.-]{1,64}"`, "request_hash": `"[0-9a-fA-F]{64}"`, "reported_by_agent": "true",
	} {
		patterns[name] = regexp.MustCompile("^" + pattern + "$")
	}
	for _, c := range frameCases() {
		f.Add(run.Head(c[0], 1024))
	}
	f.Fuzz(func(t *testing.T, data string) {
		out := kept(data)
		if out != "" && gjson.Get(data, "tenantId").Str != ours.Tenant {
			t.Errorf("kept another tenant's frame: %s", out)
		}
		for name, value := range gjson.Parse(out).Map() {
			if pattern := patterns[name]; pattern == nil || !pattern.MatchString(value.Raw) {
				t.Errorf("kept %s: %s", name, value.Raw)
			}
		}
	})
}
