// Package inbound implements the server side of the model APIs. It parses a caller's request into a
// model.Request, and encodes a run.Message in the caller's format. Together with package model, it
// translates between the APIs.
//
// Text is streamed as it arrives. Tool calls follow the text, each in one piece. Reasoning is
// dropped, because one provider cannot use another's.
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

// API is the server side of one model API.
type API interface {
	// Parse converts a request. It returns an error for content that cannot be translated, and does
	// not silently drop it.
	Parse(*model.Raw) (model.Request, error)
	// Reply starts the answer to a request.
	Reply(*model.Raw) Reply
	// Error encodes an error, for use as a response's body or as an event in a stream.
	Error(status int, code run.Code, message string) sse.Event
}

// Reply encodes one answer. Call either Whole, or Text any number of times and then End or Fail.
type Reply interface {
	Whole(run.Message) json.RawMessage
	Text(delta string) []sse.Event
	End(run.Message) []sse.Event
	// Fail ends a stream with an event that API.Error returned.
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

// UntranslatableError is the error for a part of a request that Parse cannot convert. It wraps a
// run.Error.
type UntranslatableError struct{ What string }

func (e UntranslatableError) Error() string { return e.Unwrap().Error() }

func (e UntranslatableError) Unwrap() error {
	return run.Errorf(run.CodeInvalid, "%s cannot be translated for this model's provider: leave it out, or use the provider's own API", e.What)
}

func untranslatable(format string, args ...any) error {
	return UntranslatableError{fmt.Sprintf(format, args...)}
}

// parseCommon reads the fields that the APIs share. stop is the name of the field with the stop
// sequences.
func parseCommon(raw *model.Raw, stop string) model.Request {
	req := model.Request{MaxOutput: raw.MaxOutput()}
	if v := raw.Doc.Get("temperature"); v.Type == gjson.Number {
		req.Temperature = &v.Num
	}
	if v := raw.Doc.Get("top_p"); v.Type == gjson.Number {
		req.TopP = &v.Num
	}
	for _, name := range []string{"seed", "top_k", "frequency_penalty", "presence_penalty", "logit_bias", "logprobs"} {
		if !slices.Contains([]string{"", "null", "false", "0", "{}"}, raw.Doc.Get(name).Raw) {
			req.Untranslated = append(req.Untranslated, name)
		}
	}
	for _, v := range raw.Doc.Get(stop).Array() {
		req.Stop = append(req.Stop, v.Str)
	}
	return req
}

// requireMessages rejects a request that has no messages. field is the API's name for the
// conversation.
func requireMessages(req model.Request, field string) (model.Request, error) {
	if len(req.Messages) == 0 {
		return req, run.Errorf(run.CodeInvalid, "%s must hold at least one message", field)
	}
	return req, nil
}

// objectOr returns v if it is a valid JSON object, and otherwise the fallback.
func objectOr(v gjson.Result, fallback string) json.RawMessage {
	if v.IsObject() && json.Valid([]byte(v.Raw)) {
		return json.RawMessage(v.Raw)
	}
	return json.RawMessage(fallback)
}

const anyInput = `{"type":"object","properties":{}}`

func textBlock(s string) run.Block { return run.Block{Type: run.BlockText, Text: s} }

// imageBlock decodes an image from base64, with or without a data: prefix.
func imageBlock(base64 string) (run.Block, error) {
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
	return model.Tool{Name: tool.Get("name").Str, Description: tool.Get("description").Str, Schema: objectOr(tool.Get(schemaField), anyInput)}
}

func toolResult(id, content string, isError bool) run.Message {
	return run.Message{Role: run.RoleTool, Blocks: []run.Block{{Type: run.BlockToolResult, ID: id, Text: content, IsError: isError}}}
}

// stopReason returns why a message ended. A tool call with unparsable arguments is reported as cut
// off by the length limit.
func stopReason(m run.Message) run.Stop {
	if slices.ContainsFunc(m.Calls(), func(call run.Block) bool { return call.Text != "" }) {
		return run.StopLength
	}
	return m.Stop
}
