package rest

import (
	"testing"

	"reins/internal/core/run"
	"reins/internal/testkit/expect"
)

func TestARunShowsTheGuardsReportWithoutItsKnownURLs(t *testing.T) {
	expect.Contains(t, string(run.JSON(runView(run.Run{}))), `"untrusted":false`)
	view := string(run.JSON(runView(run.Run{Input: run.Input{Options: run.Options{Untrusted: []string{"mail"}}}, Report: run.GuardReport{
		Sources: []string{"a page"}, Hosts: []run.HostTraffic{{Host: "a.com", Sent: 1, Received: 2}}, KnownURLs: []string{"digest"}, Unanswered: []string{"a step"},
	}})))
	expect.Contains(t, view, `"untrusted":true`, `"untrusted_sources":["mail","a page"]`,
		`"hosts":[{"host":"a.com","sent_bytes":1,"received_bytes":2}]`, `"unanswered":["a step"]`)
	expect.Lacks(t, view, "digest")
}
