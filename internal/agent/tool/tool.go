// Package tool holds the built-in agent's tools. A call goes in two stages:
// planning reads its input and says what it would do, and only then, once that
// is allowed, is it done.
package tool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/tidwall/gjson"

	"reins/internal/core/run"
	"reins/internal/model"
)

// Tool is something that a model can call.
type Tool struct {
	model.Tool
	// ReadOnly tools run side by side, and run again after a crash.
	ReadOnly bool
	// Plan's errors, like those of Do, are for the model to read.
	Plan func(input json.RawMessage) (Plan, error)
}

// Plan is a call that is ready to be made.
type Plan struct {
	// Intent has no Action if the call reaches nothing outside its session.
	Intent run.Intent
	Do     func(context.Context) (string, error)
	// Attach says that Do returns the content of the intent's file, which is for
	// the run's reply and not for the model.
	Attach bool
}

// param is one field of a tool's input.
type param struct {
	name, kind, description string
	required                bool
}

func required(name, kind, description string) param { return param{name, kind, description, true} }
func optional(name, kind, description string) param { return param{name, kind, description, false} }

type schema struct {
	Type        string            `json:"type"`
	Description string            `json:"description,omitempty"`
	Properties  map[string]schema `json:"properties,omitempty"`
	Required    []string          `json:"required,omitempty"`
}

// toolSpec makes the part of a tool that is the same for every run.
func toolSpec(name, description string, params ...param) model.Tool {
	s := schema{Type: "object", Properties: map[string]schema{}}
	for _, p := range params {
		s.Properties[p.name] = schema{Type: p.kind, Description: p.description}
		if p.required {
			s.Required = append(s.Required, p.name)
		}
	}
	return model.Tool{Name: name, Description: description, Schema: run.JSON(s)}
}

// newTool makes a tool whose input is read into an In.
func newTool[In any](spec model.Tool, readOnly bool, plan func(In) (Plan, error)) Tool {
	return Tool{Tool: spec, ReadOnly: readOnly, Plan: func(input json.RawMessage) (Plan, error) {
		for _, name := range gjson.GetBytes(spec.Schema, "required").Array() {
			if gjson.GetBytes(input, name.Str).Type == gjson.Null {
				return Plan{}, fmt.Errorf("%s needs %q", spec.Name, name.Str)
			}
		}
		var in In
		if err := json.Unmarshal(input, &in); err != nil {
			if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
				err = fmt.Errorf("%q cannot be a %s", e.Field, e.Value)
			}
			return Plan{}, err
		}
		p, err := plan(in)
		p.Intent.Tool = spec.Name
		return p, err
	}}
}

// lenientInt is an integer that small models may also write in quotes.
type lenientInt int

func (n *lenientInt) UnmarshalJSON(data []byte) error {
	*n = lenientInt(min(max(gjson.ParseBytes(data).Int(), 0), 1<<30))
	return nil
}

// lenientBool is the same for a boolean.
type lenientBool bool

func (f *lenientBool) UnmarshalJSON(data []byte) error {
	*f = lenientBool(gjson.ParseBytes(data).Bool())
	return nil
}
