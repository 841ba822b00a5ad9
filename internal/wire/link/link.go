// Package link is the protocol between a gateway and a runner. docs/runner-protocol.md
// describes it for whoever writes another runner.
//
// Every frame is signed, for one connection and one place in it. What a runner
// has to report is also numbered for good: it stays on the runner's disk until
// the gateway has it on its own. What a gateway has to say is not kept, since it
// can all be said again from the ledger, and is, on each new connection.
package link

import (
	"encoding/json"
	"time"

	"reins/internal/core/run"
	"reins/internal/model"
)

const (
	// Protocol is the version.
	Protocol = 2
	// Path is where a gateway takes connections.
	Path = "/link"
)

// The most that one frame may be, in bytes.
const (
	MaxHello     = 512 << 10
	MaxToGateway = 8 << 20
	MaxToRunner  = 48 << 20 // an assignment has its attachments
)

// MaxListed is how many runs a Register names, which keeps it within MaxHello.
const MaxListed = 500

// Capability is a part of the protocol that both sides must have to use it.
type Capability string

// The capabilities.
const (
	CapContract    Capability = "contract.v2.1" // required
	CapPolicyCheck Capability = "policy.check"
	CapModelKeys   Capability = "model.keys"
)

// Share says what leaves a runner.
type Share string

// The choices.
const (
	ShareMetadata Share = "metadata"
	ShareFull     Share = "full"
)

// Type says what a frame is, and so which payload it has.
type Type string

// The handshake, and what either side sends at any time.
const (
	TypeRegister  Type = "register"
	TypeReady     Type = "ready"
	TypeRefused   Type = "refused"
	TypeHeartbeat Type = "heartbeat"
)

// To the runner.
const (
	TypeAck            Type = "ack"
	TypeAssign         Type = "assign"
	TypeCancel         Type = "cancel"
	TypeDecision       Type = "approval.decision"
	TypePolicyDecision Type = "policy.decision"
	TypeKey            Type = "model.key"
)

// To the gateway. A policy check is a bridgeapi.Claim, and its answer a run.PolicyDecision with
// the same MsgID. All the rest are reports, which have a Seq.
const (
	TypeCheck    Type = "policy.check"
	TypeAccepted Type = "accepted"
	TypeProgress Type = "job.event"
	TypeAudit    Type = "audit.event"
	TypeUsage    Type = "usage"
	TypeQuestion Type = "approval.request"
	TypeSettled  Type = "approval.closed"
	TypeEvent    Type = "event"
	TypeResult   Type = "job.result"
)

// Frame is one message.
type Frame struct {
	Type Type `json:"type"`
	// N counts one side's frames on one connection, from 1.
	N int64 `json:"n"`
	// Seq counts all the reports that a runner has ever made, from 1.
	Seq   int64  `json:"seq,omitempty"`
	MsgID string `json:"msgId"`
	// Ack is the last report that the gateway has committed.
	Ack    int64  `json:"ack,omitempty"`
	Tenant string `json:"tenantId,omitempty"`
	// Agent and Run say what the frame is about.
	Agent   string          `json:"workspaceId,omitempty"`
	Run     string          `json:"runId,omitempty"`
	Payload json.RawMessage `json:"payload,omitempty"`
}

// About makes a frame about a run.
func About(r run.Run, kind Type, payload any) Frame {
	f := New(kind, payload)
	f.Agent = r.Agent
	f.Run = r.ID
	return f
}

// New makes a frame. payload may be nil.
func New(kind Type, payload any) Frame {
	f := Frame{Type: kind, MsgID: run.NewID()}
	if payload != nil {
		f.Payload = run.JSON(payload)
	}
	return f
}

// Register opens a connection.
type Register struct {
	Protocol  int    `json:"protocol"`
	PublicKey []byte `json:"publicKey"`
	Nonce     string `json:"nonce"`
	// Token counts only if the gateway does not know the key.
	Token        string       `json:"token,omitempty"`
	Capabilities []Capability `json:"capabilities"`
	run.RunnerInfo
	// FirstSeq is the oldest report that the runner still has, or will next make.
	FirstSeq int64 `json:"firstSeq"`
	// Runs are those that it still has something to report of, and Keys the ids of
	// the model keys that it holds.
	Runs []string `json:"runs"`
	Keys []string `json:"keyIds"`
	// MoreRuns says that Runs was cut short at MaxListed.
	MoreRuns bool `json:"moreRuns,omitempty"`
}

// Ready answers it.
type Ready struct {
	Protocol  int    `json:"protocol"`
	PublicKey []byte `json:"publicKey"`
	SessionID string `json:"sessionId"`
	Name      string `json:"name"`
	// Resumed is unset on a runner's first connection.
	Resumed      bool         `json:"resumed"`
	PeerLastSeq  int64        `json:"peerLastSeq"`
	Limits       Limits       `json:"limits"`
	Capabilities []Capability `json:"capabilities"`
}

// Limits are what the gateway asks of a runner.
type Limits struct {
	// Window is how many reports may be on their way unacknowledged.
	Window        int   `json:"window"`
	MaxFrameBytes int   `json:"maxFrameBytes"`
	HeartbeatMS   int64 `json:"heartbeatMs"`
}

// Heartbeat is how often each side must be heard from.
func (l Limits) Heartbeat() time.Duration { return time.Duration(l.HeartbeatMS) * time.Millisecond }

// Refused ends a connection, and tells the runner not to make another.
type Refused struct {
	PublicKey []byte `json:"publicKey"`
	run.Error
}

// Ack has, if the report that it acknowledges was not taken, the reason.
type Ack struct {
	Rejected Rejection `json:"rejected,omitempty"`
}

// Rejection is why a report was not taken. Its number is used up all the same.
type Rejection string

// The reasons.
const (
	RejectInvalid     Rejection = "invalid"
	RejectNotAssigned Rejection = "not_assigned"
	RejectTooMuch     Rejection = "too_much"
)

// Assign hands a run to a runner. A repeat is harmless.
type Assign struct {
	// Session is the same for the runs of one conversation.
	Session     string       `json:"sessionId"`
	CreatedAt   time.Time    `json:"createdAt"`
	Message     string       `json:"message"`
	Attachments []Attachment `json:"attachments,omitempty"`
	From        run.Sender   `json:"from,omitzero"`
	// Options has the gateway's Terms.
	Options run.Options `json:"options"`
}

// Attachment is a file that came with the message.
type Attachment struct {
	Name string `json:"name"`
	MIME string `json:"mime"`
	Data []byte `json:"data"`
}

// Decision answers a Question.
type Decision struct {
	ID       string            `json:"approvalId"`
	Decision run.ApprovalState `json:"decision"`
	By       string            `json:"decidedBy"`
}

// KeyOp is what is done with a model key.
type KeyOp string

// The operations.
const (
	KeySet    KeyOp = "set"
	KeyRevoke KeyOp = "revoke"
)

// Key lends a provider's key, or takes it back.
type Key struct {
	Op KeyOp `json:"op"`
	// ID is the SHA-256 of the key, in hex.
	ID        string                    `json:"keyId"`
	Provider  string                    `json:"provider,omitempty"`
	API       model.API                 `json:"api,omitempty"`
	Endpoint  string                    `json:"endpoint,omitempty"`
	Key       string                    `json:"key,omitempty"`
	Models    map[string]model.Settings `json:"models,omitempty"` // by alias
	ExpiresAt time.Time                 `json:"expiresAt,omitzero"`
}
