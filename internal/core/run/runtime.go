package run

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
)

// Runtime carries out runs.
type Runtime interface {
	// Capabilities declares what the runtime can do. They are the same for all of its agents.
	Capabilities() Capabilities

	// Check refuses settings that the runtime could not work with, with a
	// FieldError.
	Check(Agent) error

	// Run works on a task until it is done or ctx ends. After a restart it is
	// called again for the same run, and goes on from what it recorded. A
	// failure that the caller may see is an *Error; the Result counts even then.
	Run(ctx context.Context, task Task) (Result, error)
}

// Task is a run handed to a runtime.
type Task struct {
	Run   Run
	Agent Agent
	// Resumed is set when an earlier attempt was cut off. Checkpoint is the last one recorded.
	Resumed    bool
	Checkpoint json.RawMessage
	Journal
	// Guard and Verify are set on the way from the engine to the runtime.
	Guard Guard
	// Verify runs the agent's check in the workspace of the agent that it is given.
	// It is for a runtime whose result is not in the agent's usual one.
	Verify func(context.Context, Agent) error
}

// Timeout is how long the run may work.
func (t Task) Timeout() Duration {
	limit := t.Agent.Budget.OrDefault().Timeout
	return min(limit, cmp.Or(t.Run.Options.Timeout, limit))
}

// Instructed is the run's message after its instructions, for an agent that takes one text.
func (t Task) Instructed() string {
	return WithInstructions(t.Agent.Instructions+"\n\n"+t.Run.Options.Instructions, t.Run.Message)
}

// Journal is a runtime's way to the ledger. It is safe for concurrent use.
type Journal interface {
	// Say adds to the message under way. Listeners have the text at once, and
	// it is stored in pieces. A step with a message or a retry notice ends it.
	Say(delta string)

	// Record stores a step as one transaction, and returns when it is on disk.
	// While the store fails it keeps trying, until the gateway stops. The guard redacts
	// the step in place, so that what a runtime goes on with is what was stored.
	Record(ctx context.Context, step Step) error

	// Reserve stores the hold, if any, that decide makes in view of what has been
	// spent. decide may be called twice, and must not block.
	Reserve(ctx context.Context, day Day, decide func(Spending) *Reservation) error

	// Charge replaces a hold with measured use. It is stored with the next step.
	Charge(Reservation, Usage)
	// Used returns what the run has been charged so far.
	Used() Usage

	// Idle calls wait with the run's worker slot given up and its timeout
	// paused. The run keeps its session, and shows the given state meanwhile.
	Idle(ctx context.Context, state State, wait func() error) error

	// Persist calls do until it gives anything but a storage error, or ctx ends.
	Persist(ctx context.Context, do func() error) error

	// History returns the transcript, oldest first, back to the first message
	// that the latest summary keeps. The run's own user message is in it.
	History(ctx context.Context) ([]Message, error)

	// File returns the content of a file of the run's session.
	File(ctx context.Context, id string) ([]byte, error)
}

// Step is what one transaction adds to a run and its session.
type Step struct {
	Events   []Event
	Messages []Message
	Files    []File
	Audit    []AuditEntry
	Spent    []Spent
	// Delegated is what other runs used for this one. It is in their payer's day already.
	Delegated Usage
	// Checkpoint, if not nil, replaces the run's checkpoint.
	Checkpoint json.RawMessage
}

// EndsMessage reports whether what is said after the step is a new message.
func (s Step) EndsMessage() bool {
	return len(s.Messages) > 0 || slices.ContainsFunc(s.Events, func(e Event) bool {
		var notice Notice
		return e.Stream == StreamNotice && json.Unmarshal(e.Data, &notice) == nil && notice.Kind == NoticeRetry
	})
}

// NoticeStep is a step of one notice.
func NoticeStep(kind NoticeKind, message string) Step {
	return Step{Events: []Event{NewEvent(StreamNotice, Notice{Kind: kind, Message: message})}}
}

// Result is what a runtime made of a run. It is stored in the transaction that
// ends the run.
type Result struct {
	Output string
	Data   json.RawMessage
	Model  ModelRef
	// Files, which are the session's, go with the output.
	Files []FileInfo
	// Reply is the transcript's last entry. If nil, one is made from Output.
	Reply *Message

	// Quality is the agent's own rating in thousandths, if it gave one. Blameless
	// keeps a failure from counting against it, whatever the error.
	Quality   *int
	Blameless bool
	// Grade is set on the way back to the engine, unless the run is not scored.
	Grade *Grade
}

// WithInstructions puts standing instructions before a task, for an agent that
// takes one text.
func WithInstructions(instructions, task string) string {
	instructions = strings.TrimSpace(instructions)
	if instructions == "" {
		return task
	}
	return instructions + "\n\n---\n\nTask: " + task
}

// Sleep is an error with which a long wait gives up its goroutine as well as its slot. It
// is returned from inside Idle, and then by Run. When Until ends, which it must if the task's
// context does, Run is called again with the last checkpoint, and goes back into Idle.
type Sleep struct{ Until context.Context }

func (Sleep) Error() string { return "the run is asleep" }

// ErrStopping is the cause with which a task's context ends when the gateway
// stops. The run has not ended: it is handed over again at the next start.
var ErrStopping error = &Error{Code: CodeUnavailable, Message: "the gateway is stopping: try again when it is back"}
