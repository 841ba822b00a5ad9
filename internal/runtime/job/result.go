package job

import (
	"fmt"
	"strings"

	"reins/internal/branch"
)

// result is a job run's result.
type result struct {
	Outcome      string `json:"outcome"`
	PRURL        string `json:"prUrl,omitempty"`
	Branch       string `json:"branch,omitempty"`
	CommitSHA    string `json:"commitSha,omitempty"`
	FilesChanged *int   `json:"filesChangedCount,omitempty"`
	DiffSHA256   string `json:"diffSha256,omitempty"`
	// LocalOnly says that the branch is in the workspace's repository, and has no pull request.
	LocalOnly bool  `json:"localOnly,omitempty"`
	Tests     tests `json:"tests,omitzero"`
}

type tests struct {
	Pass *int `json:"pass,omitempty"`
	Fail *int `json:"fail,omitempty"`
	Skip *int `json:"skip,omitempty"`
}

// correct puts what Reins knows of a branch in place of what the agent says of it.
func (r *result) correct(known branch.Facts) {
	published := known.URL != "" || known.Local
	*r = result{Outcome: r.Outcome, Tests: r.Tests, FilesChanged: &known.FilesChanged, PRURL: known.URL, LocalOnly: known.Local && known.URL == ""}
	if published {
		r.Branch, r.CommitSHA, r.DiffSHA256 = known.Branch, known.CommitSHA, known.DiffSHA256
	} else if r.Outcome == "pr_opened" {
		r.Outcome = "failed"
	}
}

// sentence says what came of a job.
func (r *result) sentence() string {
	parts := []string{map[string]string{
		"pr_opened": strings.TrimSpace("The agent opened a pull request " + r.PRURL), "no_change": "The agent made no change",
		"failed": "The agent failed", "cancelled": "The agent stopped",
	}[r.Outcome]}
	if r.LocalOnly && r.Outcome == "pr_opened" {
		parts[0] = "No forge is configured, so no pull request was opened: the change is on the local branch " + r.Branch
	}
	for _, fact := range []struct {
		label string
		n     *int
	}{{"files changed", r.FilesChanged}, {"tests passed", r.Tests.Pass}, {"tests failed", r.Tests.Fail}} {
		if fact.n != nil {
			parts = append(parts, fmt.Sprintf("%s: %d", fact.label, *fact.n))
		}
	}
	if len(parts) == 1 {
		return parts[0] + "."
	}
	return parts[0] + " (" + strings.Join(parts[1:], ", ") + ")."
}
