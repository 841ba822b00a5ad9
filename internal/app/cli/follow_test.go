package cli

import (
	"strings"
	"testing"

	"reins/client"
	"reins/internal/core/run"
)

func TestAJobsProgressIsShownWhenItChanges(t *testing.T) {
	var out strings.Builder
	p := eventPrinter{env: &env{stderr: &out}}
	for _, step := range []client.JobStep{
		{State: "queued"},
		{State: "running", Phase: "validate", Iteration: 1, FilesChanged: 1},
		{State: "running", Phase: "validate", Iteration: 1, FilesChanged: 1, FilesRead: 4},
		{State: "running", Phase: "validate", Iteration: 2, FilesChanged: 3},
	} {
		p.print(client.Event{Stream: client.StreamJob, Data: run.JSON(step)})
	}
	want := "· queued\n· running validate, iteration 1, 1 file changed\n· running validate, iteration 2, 3 files changed\n"
	if out.String() != want {
		t.Errorf("got\n%swant\n%s", &out, want)
	}
}
