package run

import "reins/internal/core/credit"

// Grade is how a run counts toward its agent's credit, unless a person's verdict overrides it.
type Grade struct {
	Class credit.Class `json:"class"`
	// Quality is the agent's own rating of its work, in thousandths.
	Quality int      `json:"q"`
	By      Verifier `json:"by,omitempty"`
}

// Verifier says what confirmed or refuted a claim of success.
type Verifier string

// The verifiers.
const (
	ByAnswer   Verifier = "answer"
	ByCommand  Verifier = "command"
	ByOperator Verifier = "operator"
)

// Verdict is a person's thumb up or down on a run that claimed success. Empty means none.
type Verdict string

// The verdicts.
const (
	Up   Verdict = "up"
	Down Verdict = "down"
)

// Score is a run's place in its agent's credit history.
type Score struct {
	Grade
	Verdict Verdict `json:"verdict,omitempty"`
	// Seq numbers the agent's scored runs, and Entry the changes to its credit.
	Seq   int64 `json:"seq"`
	Entry int64 `json:"entry"`
	// Before and After are the agent's state around the run's latest entry.
	Before credit.State `json:"before"`
	After  credit.State `json:"after"`
}

// Current returns the grade that counts. A verdict overrides every automatic check.
func (s Score) Current() Grade {
	if s.Verdict == "" {
		return s.Grade
	}
	return Grade{Class: map[Verdict]credit.Class{Up: credit.Verified, Down: credit.FalseClaim}[s.Verdict], Quality: s.Quality, By: ByOperator}
}

// ScoreEvent is the data of an event in the credit stream.
type ScoreEvent struct {
	Seq int64 `json:"seq"`
	Grade
}
