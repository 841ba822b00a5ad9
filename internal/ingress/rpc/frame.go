package rpc

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/tidwall/gjson"

	"reins/internal/core/run"
)

// Clawdbot's client drops a response or an event that has any other key, or a null.
type (
	requestFrame struct {
		Type   string          `json:"type"`
		ID     string          `json:"id"`
		Method string          `json:"method"`
		Params json.RawMessage `json:"params"`
	}
	responseFrame struct {
		Type    string   `json:"type"`
		ID      string   `json:"id"`
		OK      bool     `json:"ok"`
		Payload any      `json:"payload,omitempty"`
		Error   *failure `json:"error,omitempty"`
	}
	eventFrame struct {
		Type    string `json:"type"`
		Event   string `json:"event"`
		Payload any    `json:"payload"`
		Seq     int64  `json:"seq,omitempty"`
	}
)

// The protocol's error codes.
const (
	codeInvalid     = "INVALID_REQUEST"
	codeUnavailable = "UNAVAILABLE"
	codeForbidden   = "FORBIDDEN"
)

// failure is an error in the protocol's shape.
type failure struct {
	Code      string  `json:"code"`
	Message   string  `json:"message"`
	Details   details `json:"details,omitzero"`
	Retryable bool    `json:"retryable,omitempty"`
}

type details struct {
	Code             string   `json:"code,omitempty"`
	ExpectedProtocol int      `json:"expectedProtocol,omitempty"`
	MissingScope     string   `json:"missingScope,omitempty"`
	RequiredScopes   []string `json:"requiredScopes,omitempty"`
}

func (f *failure) Error() string { return f.Message }

func invalid(message string) *failure { return &failure{Code: codeInvalid, Message: message} }

// failureOf gives an error of a method the protocol's shape.
func failureOf(method string, err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	switch e := run.Public(err); e.Code {
	case run.CodeInvalid, run.CodeTooLarge, run.CodeNoModel:
		return invalid("invalid " + method + " params: " + e.Message)
	case run.CodeNotFound, run.CodeConflict:
		return invalid(e.Message)
	case run.CodeQueueFull, run.CodeUnavailable, run.CodeStorage:
		return &failure{Code: codeUnavailable, Message: e.Message, Retryable: true}
	default:
		return &failure{Code: codeUnavailable, Message: e.Message}
	}
}

// parseRequest reads a frame. Even with an error, its ID is one to answer to.
func parseRequest(data []byte) (requestFrame, error) {
	var f requestFrame
	err := run.Decode(data, &f)
	if err != nil {
		f.ID = gjson.GetBytes(data, "id").Str
	}
	named := f.ID != "" && len(f.ID) <= run.MaxKeyBytes
	if !named {
		f.ID = "invalid"
	}
	switch {
	case err != nil:
		return f, invalid("invalid request frame: " + err.Error())
	case f.Type != "req" || f.Method == "" || !named:
		return f, invalid(`invalid request frame: it needs type "req", a method, and an id of 1 to 256 bytes`)
	}
	return f, nil
}

// millis is a time as the protocol writes it; 0 for none.
func millis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

// name is an id that clients send as text or as a number.
type name string

func (n *name) UnmarshalJSON(data []byte) error {
	v := gjson.ParseBytes(data)
	if v.IsObject() || v.IsArray() {
		return errors.New("an id must be text or a number")
	}
	*n = name(v.String())
	return nil
}

// span makes a duration of a count of units that a client sent.
func span(count float64, unit time.Duration) time.Duration {
	const longest = 365 * 24 * time.Hour
	return time.Duration(min(max(count, 0)*float64(unit), float64(longest)))
}
