package runner

import (
	"testing"

	"reins/internal/core/run"
	"reins/internal/testkit/expect"
	"reins/internal/wire/link"
)

func TestWithMetadataAGuardsReportNamesNothing(t *testing.T) {
	seen := run.GuardReport{
		Sources: []string{"a page of private.example"}, Hosts: []run.HostTraffic{{Host: "private.example"}}, KnownURLs: []string{"private"},
		Unanswered: []string{"reaching private.example", "run_command"}, Warnings: []string{"Note: private/file was put back."},
	}
	r := &Runner{}
	stored := r.stripContent(link.NewForRun(run.Run{ID: "r1"}, link.TypeGuard, seen))
	expect.Lacks(t, stored.Payload, "private")
	expect.Contains(t, stored.Payload, link.UnnamedSource, `["a step on the runner","run_command"]`, "reins runners run r1")
	expect.Equal(t, "what is sent", string(r.stripContent(stored).Payload), string(stored.Payload))
}
