package acp

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"strings"

	sdk "github.com/coder/acp-go-sdk"
	"github.com/tidwall/gjson"

	"reins/internal/core/run"
	"reins/internal/host/workspace"
)

// toolCall accumulates the agent's updates about one of its tool calls.
type toolCall struct {
	id        string
	title     string
	kind      sdk.ToolKind
	status    sdk.ToolCallStatus
	input     json.RawMessage
	output    json.RawMessage
	content   []sdk.ToolCallContent
	locations []sdk.ToolCallLocation
	started   bool // its start has been recorded
}

func applyPatch[T any](field *T, p sdk.Patch[T]) {
	if value, ok := p.Value(); ok {
		*field = value
	}
}

// SessionUpdate implements sdk.Client.
func (p *process) SessionUpdate(_ context.Context, n sdk.SessionNotification) error {
	if t := p.turn.Load(); t != nil && t.session == n.SessionId {
		t.mu.Lock()
		defer t.mu.Unlock()
		if !t.ended {
			t.update(n.Update)
		}
	}
	return nil
}

// update applies one session update. The caller holds t.mu.
func (t *turn) update(u sdk.SessionUpdate) {
	switch {
	case u.AgentMessageChunk != nil && u.AgentMessageChunk.Content.Text != nil:
		delta := u.AgentMessageChunk.Content.Text.Text
		if t.text.Len()+len(delta) > maxTextBytes {
			t.fail(run.Errorf(run.CodeAgentFailed, "the agent's message is over the limit of %d MiB", maxTextBytes>>20))
			return
		}
		t.text.WriteString(delta)
		t.task.StreamText(delta)
	case u.ToolCall != nil:
		c := u.ToolCall
		t.mergeToolCall(sdk.ToolCallUpdate{
			ToolCallId: c.ToolCallId, Title: sdk.PatchSet(c.Title), Kind: sdk.PatchSet(c.Kind), Status: sdk.PatchSet(c.Status),
			RawInput: sdk.PatchSet(c.RawInput), RawOutput: sdk.PatchSet(c.RawOutput),
			Content: sdk.PatchSet(c.Content), Locations: sdk.PatchSet(c.Locations),
		}, false)
	case u.ToolCallUpdate != nil:
		c := u.ToolCallUpdate
		t.mergeToolCall(sdk.ToolCallUpdate{
			ToolCallId: c.ToolCallId, Title: c.Title, Kind: c.Kind, Status: c.Status,
			RawInput: c.RawInput, RawOutput: c.RawOutput, Content: c.Content, Locations: c.Locations,
		}, false)
	case u.Plan != nil:
		var lines []string
		for _, entry := range u.Plan.Entries {
			lines = append(lines, entry.Content+" ("+string(entry.Status)+")")
		}
		t.record(run.NoticeStep(run.NoticePlan, workspace.Excerpt("plan: "+strings.Join(lines, "; "), maxStepBytes)))
	}
}

func (t *turn) record(step run.Step) {
	t.steps++
	if t.steps > 2*maxToolCalls {
		t.fail(errTooManyToolCalls)
	} else if err := t.task.Record(t.ctx, step); err != nil {
		t.fail(err)
	}
}

var errTooManyToolCalls = run.Errorf(run.CodeLoop, "the agent made over %d tool calls in one turn", maxToolCalls)

// mergeToolCall applies an update to a tool call. Many agents announce a call before its input is
// known, so the start is recorded only once there is input, the call is running or has ended, or
// forceStart is set. The caller holds t.mu.
func (t *turn) mergeToolCall(u sdk.ToolCallUpdate, forceStart bool) toolCall {
	c := t.calls[u.ToolCallId]
	if c == nil {
		c = &toolCall{id: "call_" + run.Tail(run.NewID(), 12)}
		if len(t.calls) < maxInFlight {
			t.calls[u.ToolCallId] = c
		}
	}
	applyPatch(&c.title, u.Title)
	applyPatch(&c.kind, u.Kind)
	applyPatch(&c.status, u.Status)
	applyPatch(&c.input, u.RawInput)
	applyPatch(&c.output, u.RawOutput)
	applyPatch(&c.content, u.Content)
	applyPatch(&c.locations, u.Locations)
	ended := c.status == sdk.ToolCallStatusCompleted || c.status == sdk.ToolCallStatusFailed
	if !c.started && (forceStart || ended || len(c.input) > len("{}") || c.status == sdk.ToolCallStatusInProgress) {
		c.started = true
		t.record(t.startStep(c))
	}
	if ended {
		delete(t.calls, u.ToolCallId)
		maps.DeleteFunc(t.permissions, func(_ permissionKey, p permission) bool { return p.call == u.ToolCallId && p.denial == nil })
		t.record(c.resultStep())
	}
	return *c
}

// name returns the tool name for events and policy. It uses the call's kind, because the title is
// free text.
func (c *toolCall) name() string {
	if _, known := actions[c.kind]; known {
		return string(c.kind)
	}
	return "other"
}

type recordedInput struct {
	Title string          `json:"title"`
	Input json.RawMessage `json:"input,omitempty"`
}

// startStep returns the step that records a call's start, together with the text that preceded the
// call.
func (t *turn) startStep(c *toolCall) run.Step {
	input := recordedInput{Title: workspace.Excerpt(c.title, 500)}
	if len(c.input) <= maxStepBytes {
		input.Input = c.input
	}
	m := run.Message{Role: run.RoleAssistant, Stop: run.StopTools}
	if text := strings.TrimSpace(t.text.String()); text != "" {
		m.Blocks = []run.Block{{Type: run.BlockText, Text: text}}
		t.lastText = text
	}
	t.text.Reset()
	m.Blocks = append(m.Blocks, run.Block{Type: run.BlockToolCall, ID: c.id, Name: c.name(), Input: run.JSON(input)})
	return run.Step{Messages: []run.Message{m}, Events: []run.Event{
		run.NewEvent(run.StreamTool, run.ToolStep{Phase: run.PhaseStart, ID: c.id, Name: c.name(), Input: run.JSON(input)}),
	}}
}

func (c *toolCall) resultStep() run.Step {
	text := workspace.Excerpt(cmp.Or(c.contentText(), gjson.ParseBytes(c.output).String()), maxStepBytes)
	failed := c.status == sdk.ToolCallStatusFailed
	block := run.Block{Type: run.BlockToolResult, ID: c.id, Name: c.name(), Text: text, IsError: failed}
	event := run.NewEvent(run.StreamTool, run.ToolStep{Phase: run.PhaseResult, ID: c.id, Name: c.name(), Output: text, IsError: failed})
	return run.Step{Messages: []run.Message{{Role: run.RoleTool, Blocks: []run.Block{block}}}, Events: []run.Event{event}}
}

// contentText formats the call's text and diffs.
func (c *toolCall) contentText() string {
	var parts []string
	for _, part := range c.content {
		switch {
		case part.Content != nil && part.Content.Content.Text != nil:
			parts = append(parts, part.Content.Content.Text.Text)
		case part.Diff != nil && part.Diff.OldText != nil:
			parts = append(parts, "in "+part.Diff.Path+", replace:\n"+*part.Diff.OldText+"\n\nwith:\n"+part.Diff.NewText)
		case part.Diff != nil:
			parts = append(parts, "write "+part.Diff.Path+":\n"+part.Diff.NewText)
		}
	}
	return strings.Join(parts, "\n\n")
}
