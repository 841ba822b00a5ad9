package model

import (
	"encoding/json"

	"github.com/tidwall/gjson"

	"reins/internal/core/run"
)

// Request is one turn's input. Every tool call in Messages has its result, and
// every image its data.
type Request struct {
	System   string
	Messages []run.Message
	Tools    []Tool
	Thinking run.Thinking
	// MaxOutput, if set, lowers the model's own limit.
	MaxOutput int

	// The rest is set only by callers from outside.
	Temperature, TopP *float64
	Stop              []string
	Choice            Choice
	// Format is the JSON Schema that the answer must fit.
	Format json.RawMessage
}

// Choice limits how a model uses its tools. The zero value leaves it free.
type Choice struct {
	None     bool
	Required bool
	Name     string // the one tool that it must call
	Single   bool   // no calls in parallel
}

// Tool describes a tool to a model.
type Tool struct {
	Name        string
	Description string
	Schema      json.RawMessage
}

// Estimates are on the high side for English, so that a request made to fit does.
const (
	BytesPerToken  = 3
	tokensPerImage = 1600
)

// Tokens estimates the size of the request.
func (r Request) Tokens() int {
	n := len(r.System)
	for _, t := range r.Tools {
		n += len(t.Name) + len(t.Description) + len(t.Schema)
	}
	return n/BytesPerToken + Tokens(r.Messages...)
}

// Tokens estimates the size of some messages.
func Tokens(messages ...run.Message) int {
	n := 0
	for _, m := range messages {
		n += 4
		for _, b := range m.Blocks {
			n += (len(b.Text) + len(b.Input) + len(b.Name) + BytesPerToken - 1) / BytesPerToken
			if b.Type == run.BlockFile && b.File.IsImage() {
				n += tokensPerImage
			}
		}
	}
	return n
}

// A quirk is a way in which a server departs from its API. One is learnt when a
// request that the server refused goes through with it.
type quirk uint

const (
	completionTokens quirk = 1 << iota // max_completion_tokens in place of max_tokens
	noStreamOptions
	noTools
	budgetThinking // a token budget in place of adaptive thinking
	noThinking
	needsSignatures // Gemini wants one even on another model's tool calls
)

// levelQuirks are learnt for one level of thinking at a time: a model that
// refuses one level may well take the others.
const levelQuirks = budgetThinking | noThinking

// suspect is a quirk that may be why a request was refused, with the words by
// which a server's error gives it away.
type suspect struct {
	quirk quirk
	words []string
}

// target is what an encoder needs to know of a model.
type target struct {
	ref       run.ModelRef
	maxOutput int
	quirks    quirk
}

func (t target) has(q quirk) bool { return t.quirks&q != 0 }

// wire is one API's encoding.
type wire interface {
	path() string
	encode(Request, target) (body []byte, suspects []suspect)
	// decode takes in one event of a stream, or a whole response.
	decode(r *reply, data gjson.Result) error
}

func wireOf(api API) wire {
	if api == Anthropic {
		return anthropicWire{}
	}
	return openAIWire{}
}
