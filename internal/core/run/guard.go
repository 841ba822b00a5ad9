package run

import (
	"context"
	"time"
)

// Guard stands between one run and the world. It is safe for concurrent use.
// Each refusal is an *Error, and is in the audit log before it is returned.
type Guard interface {
	// Permit returns nil if the intent may be carried out, asking a person where
	// policy says so, and an Error with CodeDenied if not. key names the step
	// within the run: asked again after a crash, it finds the same approval.
	Permit(ctx context.Context, key string, i Intent) error
	// Ask is Permit for an agent that wants a person's word even where policy
	// would allow. by is who decided.
	Ask(ctx context.Context, key string, i Intent) (by string, err error)
	// Judge says what policy makes of an intent, and asks nobody.
	Judge(ctx context.Context, i Intent) (effect Effect, reason string, err error)
	// Covers reports whether an intent that was permitted on a folder extends to
	// a file in it: policy must allow the file, or ask about it for the same
	// reason as about the folder. It is not audited.
	Covers(folder Intent, file string) bool

	// Allow sets aside, of the agent's day, all that a run on a runner may spend. It
	// waits while other runs hold what is left. Each Spent is taken from the hold,
	// which outlives a restart, and what is left must be given back with Charge.
	Allow(ctx context.Context) (Reservation, error)

	// Screen returns text as a model may see it, or an Error with CodeLeak.
	Screen(ctx context.Context, text string) (string, error)
	ModelGate
}

// ModelGate is the part of a Guard that every request to a model passes.
type ModelGate interface {
	// ScreenJSON is Screen for a request's body.
	ScreenJSON(ctx context.Context, body []byte) ([]byte, error)
	// Admit sets aside the most that a call can cost. It waits while other calls
	// hold what is left. The hold must be charged, whatever comes of the call.
	Admit(ctx context.Context, call Call) (Reservation, error)
	Charge(Reservation, Usage)
}

// Intent is something that an agent is about to do, as policy sees it.
type Intent struct {
	Action  Action
	Tool    string
	Command string // a shell line
	Path    string // resolved, and relative to the workspace
	Host    string
	Target  string // an agent, or a chat as channel:id
	// Summary tells an approver, and nobody else, all that would be done.
	Summary string
	// Hash is an outside agent's own digest of its request. Otherwise the guard
	// makes one from the fields above.
	Hash string
	// Reads is set for a write whose outcome tells something of the file.
	Reads bool
	// Routine is set for what is allowed unless a rule or a default says otherwise.
	Routine bool
	// Doubtful is set if the agent itself thinks that it needs permission. Only a
	// rule, or a default that the user has set, then allows it.
	Doubtful bool
	// Judged is set if a runner has put it to policy, with all that stays there.
	Judged bool
	// Root, if set, is the workspace in which a command runs, and Dir its folder there.
	Root, Dir string
	// ExpiresAt, if set, is when the agent stops waiting for a person.
	ExpiresAt time.Time
}

// Call is a model call that is about to be made.
type Call struct {
	Model       ModelRef
	InputTokens int // estimated
	// The call would like MaxOutput tokens, and is no use with under MinOutput.
	MinOutput, MaxOutput int
	// Cost prices some usage. It is nil for a model with no known price.
	Cost func(Usage) float64
	// Times asks for a hold that covers up to so many such calls, if the budget can easily spare that.
	Times int
}

// Worst is the most that the call can come to, with a limit on its output.
func (c Call) Worst(output int) Usage {
	u := Usage{InputTokens: int64(c.InputTokens), OutputTokens: int64(output)}
	if c.Cost != nil {
		u.CostUSD = c.Cost(u)
	}
	return u
}

// Reservation is what has been set aside for a call. If a crash leaves the call's bill
// unseen, the whole of it is charged.
type Reservation struct {
	ID    string
	Model ModelRef
	Day   Day
	Usage Usage // its OutputTokens is the most that the call may ask for
	// Calls is how many it is charged for, if more than one.
	Calls int
}

// Day is a date in UTC, such as "2027-01-31".
type Day string

// DayOf returns the day of a time.
func DayOf(t time.Time) Day { return Day(t.UTC().Format(time.DateOnly)) }

// Spending is what a run, and its agent today, have spent and have on hold.
type Spending struct {
	Run, RunHeld, Day, DayHeld Amount
}

// Amount is a sum of tokens and money.
type Amount struct {
	Tokens int64
	USD    float64
}

// DLP says what happens to a credential on its way to a model.
type DLP string

// The modes. Empty means DLPRedact.
const (
	DLPRedact DLP = "redact"
	DLPBlock  DLP = "block"
	DLPOff    DLP = "off"
)

// ApprovalState is how a request for approval stands.
type ApprovalState string

// An approval is decided once. Only Approved means yes.
const (
	Pending  ApprovalState = "pending"
	Approved ApprovalState = "approved"
	Denied   ApprovalState = "denied"
	Expired  ApprovalState = "expired"
)

// Approval is a question to a person about one exact action.
type Approval struct {
	ID string
	// RunID is empty for an approval that an RPC client asked for.
	RunID      string
	Key        string // names the step within the run
	Agent      string
	SessionKey string
	State      ApprovalState
	Action     Action
	Tool       string
	Hash       string
	Summary    string
	// Runner is its run's. It is set when an approval is read.
	Runner string
	// Grantable says that an approver may let it stand. While it is Standing,
	// the agent may do the very same again without asking.
	Grantable, Standing bool

	CreatedAt, ExpiresAt, DecidedAt time.Time
	DecidedBy                       string
}

// AuditKind says which check an audit entry is from.
type AuditKind string

// The kinds of audit entry.
const (
	AuditPolicy   AuditKind = "policy"
	AuditApproval AuditKind = "approval"
	AuditLeak     AuditKind = "leak"
	AuditBudget   AuditKind = "budget"
	AuditVerdict  AuditKind = "verdict"
	AuditAdmin    AuditKind = "admin"
)

// AuditEntry is one decision. It holds names and hashes, never content.
type AuditEntry struct {
	Seq      int64     `json:"seq"`
	Time     time.Time `json:"time"`
	Kind     AuditKind `json:"kind"`
	Decision string    `json:"decision"`
	RunID    string    `json:"run_id,omitempty"`
	Agent    string    `json:"agent,omitempty"`
	Action   Action    `json:"action,omitempty"`
	Tool     string    `json:"tool,omitempty"`
	Hash     string    `json:"request_hash,omitempty"`
	Approval string    `json:"approval_id,omitempty"`
	Reason   string    `json:"reason,omitempty"`
	// Actor is the name of the token that decided.
	Actor string `json:"actor,omitempty"`
	// Reported marks an outside agent's claim, which the guard did not witness.
	Reported bool `json:"reported_by_agent,omitempty"`
}
