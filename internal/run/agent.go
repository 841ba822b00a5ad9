package run

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// RuntimeName names a Runtime in an agent's settings.
type RuntimeName string

// The runtimes.
const (
	RuntimeBuiltin RuntimeName = "builtin"
	RuntimeEcho    RuntimeName = "echo"
)

// Agent is an agent's settings. The config file, the API and the store all use
// these field names.
type Agent struct {
	ID           string      `json:"-"`
	Name         string      `json:"name,omitempty"`
	Runtime      RuntimeName `json:"runtime,omitempty"`
	Model        string      `json:"model,omitempty"`
	Instructions string      `json:"instructions,omitempty"`
	Workspace    string      `json:"workspace,omitempty"`
	Thinking     Thinking    `json:"thinking,omitempty"`
	Verbose      bool        `json:"verbose,omitempty"`
	// ConcurrentRuns caps this agent's share of the workers; 0 means no cap.
	ConcurrentRuns int    `json:"concurrent_runs,omitempty"`
	Budget         Budget `json:"budget,omitzero"`
}

// Paths points to each of the agent's settings that is a path, and is set.
func (a *Agent) Paths() []*string {
	if a.Workspace == "" {
		return nil
	}
	return []*string{&a.Workspace}
}

// Budget bounds one run. A zero field takes its default.
type Budget struct {
	Turns   int      `json:"turns,omitempty"`
	Timeout Duration `json:"timeout,omitempty"`
}

// OrDefault fills in the fields that are not set.
func (b Budget) OrDefault() Budget {
	return Budget{
		Turns:   cmp.Or(b.Turns, 50),
		Timeout: cmp.Or(b.Timeout, Duration(30*time.Minute)),
	}
}

// Thinking is how hard a model is asked to reason. Empty leaves it to the model.
type Thinking string

// The levels of thinking.
const (
	ThinkingOff     Thinking = "off"
	ThinkingMinimal Thinking = "minimal"
	ThinkingLow     Thinking = "low"
	ThinkingMedium  Thinking = "medium"
	ThinkingHigh    Thinking = "high"
	ThinkingXHigh   Thinking = "xhigh"
)

// UnmarshalText implements encoding.TextUnmarshaler. It also reads the
// spellings that OpenClaw clients send.
func (t *Thinking) UnmarshalText(text []byte) error {
	level := Thinking(strings.ToLower(strings.TrimSpace(string(text))))
	switch level {
	case "on":
		level = ThinkingLow
	case "max", "ultra":
		level = ThinkingXHigh
	case "adaptive", "default":
		level = ""
	}
	if !slices.Contains([]Thinking{"", ThinkingOff, ThinkingMinimal, ThinkingLow, ThinkingMedium, ThinkingHigh, ThinkingXHigh}, level) {
		return fmt.Errorf("%q is not a thinking level: use off, minimal, low, medium, high or xhigh", Clip(string(text), 40))
	}
	*t = level
	return nil
}

// FieldError is a fault in one field of some settings. The config loader turns
// the field into a line number.
type FieldError struct {
	Field   string // a dotted path, such as "budget.turns"
	Problem string
}

func (e *FieldError) Error() string { return e.Field + ": " + e.Problem }

// BadField makes a FieldError.
func BadField(field, format string, args ...any) error {
	return &FieldError{Field: field, Problem: fmt.Sprintf(format, args...)}
}

// Within makes a FieldError's field relative to the settings that hold the
// given one. It returns any other error as it is.
func Within(field string, err error) error {
	if e, ok := errors.AsType[*FieldError](err); ok && field != "" {
		return &FieldError{Field: field + "." + e.Field, Problem: e.Problem}
	}
	return err
}
