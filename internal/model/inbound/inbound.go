// Package inbound is the server's side of the model APIs: it reads a
// caller's request into a model.Request, and writes a run.Message back in the
// caller's format. With package model on the other side, that translates.
//
// Text streams as it comes. Tool calls follow it, each in one piece. Reasoning
// is not carried over: one provider's means nothing to another.
package inbound

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	"reins/internal/base/sse"
	"reins/internal/core/run"
	"reins/internal/model"
)

// API is one API as its callers see it.
type API interface {
	// Parse refuses what has no counterpart in the provider's API, rather than drop it.
	Parse(*model.Raw) (model.Request, error)
	// Reply starts the answer to a request.
	Reply(*model.Raw) Reply
	// Error is the body of a refusal, and of an error in a stream.
	Error(status int, code run.Code, message string) sse.Event
}

// Reply is one answer: Whole, or else any number of Text and then End or Fail.
type Reply interface {
	Whole(run.Message) json.RawMessage
	Text(delta string) []sse.Event
	End(run.Message) []sse.Event
	// Fail is given the API's Error.
	Fail(sse.Event) []sse.Event
}

// For returns an API's server side.
func For(api model.API) API {
	switch api {
	case model.Anthropic:
		return anthropic{}
	case model.Responses:
		return responses{}
	}
	return openAI{}
}

// Untranslatable names a part of a request that Parse has no place for. It wraps a run.Error.
type Untranslatable struct{ What string }

func (u Untranslatable) Error() string { return u.Unwrap().Error() }

func (u Untranslatable) Unwrap() error {
	return run.Errorf(run.CodeInvalid, "%s cannot be translated for this model's provider: leave it out, or use the provider's own API", u.What)
}

func untranslatable(format string, args ...any) error {
	return Untranslatable{fmt.Sprintf(format, args...)}
}

// begin reads the fields that the APIs share.
func begin(raw *model.Raw, stop string) model.Request {
	req := model.Request{MaxOutput: raw.MaxOutput()}
	if v := raw.Doc.Get("temperature"); v.Type == gjson.Number {
		req.Temperature = &v.Num
	}
	if v := raw.Doc.Get("top_p"); v.Type == gjson.Number {
		req.TopP = &v.Num
	}
	for _, v := range raw.Doc.Get(stop).Array() {
		req.Stop = append(req.Stop, v.Str)
	}
	return req
}

// finish is given the name of the field that holds the conversation.
func finish(req model.Request, field string) (model.Request, error) {
	if len(req.Messages) == 0 {
		return req, run.Errorf(run.CodeInvalid, "%s must hold at least one message", field)
	}
	return req, nil
}

// object returns a value if it is a JSON object, and otherwise what is given.
func object(v gjson.Result, otherwise string) json.RawMessage {
	if v.IsObject() && json.Valid([]byte(v.Raw)) {
		return json.RawMessage(v.Raw)
	}
	return json.RawMessage(otherwise)
}

const anyInput = `{"type":"object","properties":{}}`

func text(s string) run.Block { return run.Block{Type: run.BlockText, Text: s} }

// image reads base64, with or without a data: prefix.
func image(base64 string) (run.Block, error) {
	files, err := run.DecodeUploads([]run.Upload{{Name: "image", Base64: base64}})
	if err != nil {
		return run.Block{}, err
	}
	if !files[0].IsImage() {
		return run.Block{}, run.Errorf(run.CodeInvalid, "an image must be PNG, JPEG, GIF or WebP")
	}
	return run.Block{Type: run.BlockFile, File: &files[0].FileInfo, Data: files[0].Data}, nil
}

// parseTool reads a tool's definition, in which the APIs differ only by the name of the schema's field.
func parseTool(tool gjson.Result, schemaField string) model.Tool {
	return model.Tool{Name: tool.Get("name").Str, Description: tool.Get("description").Str, Schema: object(tool.Get(schemaField), anyInput)}
}

func toolResult(id, content string, isError bool) run.Message {
	return run.Message{Role: run.RoleTool, Blocks: []run.Block{{Type: run.BlockToolResult, ID: id, Text: content, IsError: isError}}}
}

// stopOf tells the caller of a call whose arguments were cut off.
func stopOf(m run.Message) run.Stop {
	if slices.ContainsFunc(m.Calls(), func(call run.Block) bool { return call.Text != "" }) {
		return run.StopLength
	}
	return m.Stop
}
