package rpc

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/coder/websocket"

	"reins/internal/core/auth"
	"reins/internal/core/engine"
	"reins/internal/core/run"
	"reins/internal/ingress/cron"
)

const (
	// textInterval is the least time between text events, because each event carries the whole
	// message so far.
	textInterval  = 150 * time.Millisecond
	stopByRequest = "rpc"
)

// runStream records how much of one run a connection has been sent.
type runStream struct {
	run *run.Run
	seq int64
	// live is the unfinished message. Its first sent bytes have gone to the client, most recently
	// at sentAt.
	live   engine.LiveText
	sent   int
	sentAt time.Time
}

func (t *runStream) hasUnsentText() bool { return t.sent < len(t.live.Text) }

type tickEvent struct {
	Time int64 `json:"ts"`
}

type shutdownEvent struct {
	Reason string `json:"reason"`
}

// relay sends events to the client until the connection closes, its token is revoked or the engine
// stops.
func (c *conn) relay(ctx context.Context, updates *engine.Subscription, approvals <-chan *run.Approval, schedules <-chan cron.Event) {
	streams := map[string]*runStream{}
	ticks := time.NewTicker(tickInterval)
	defer ticks.Stop()
	var catchUp <-chan time.Time // set while some run has unsent text
	for {
		select {
		case <-ctx.Done():
			if errors.Is(context.Cause(ctx), auth.ErrUnauthorized) {
				c.close(websocket.StatusPolicyViolation, "unauthorized: the token was revoked")
			}
			return
		case now := <-ticks.C:
			c.emit("tick", tickEvent{millis(now)})
		case a, open := <-approvals:
			if !open {
				c.close(websocket.StatusPolicyViolation, engine.ErrSlow.Error())
				return
			}
			c.sendApproval(*a)
		case e := <-schedules:
			c.emit("cron", jobEntryOf(e.Action, e.ID, e.NextAt, e.Run))
		case <-catchUp:
			catchUp = nil
			for _, t := range streams {
				if !c.sendTextIfDue(t) {
					catchUp = time.After(textInterval / 3)
				}
			}
		case <-updates.Ready():
			batch, err := updates.Take()
			for _, u := range batch {
				if !c.forward(streams, u) && catchUp == nil {
					catchUp = time.After(textInterval / 3)
				}
			}
			if errors.Is(err, engine.ErrSlow) {
				c.close(websocket.StatusPolicyViolation, err.Error())
				return
			} else if err != nil {
				c.emit("shutdown", shutdownEvent{"the gateway is stopping"})
				c.close(websocket.StatusServiceRestart, "service restart")
				return
			}
		}
	}
}

// forward sends an engine update to the client. It returns false if some text was throttled and is
// still unsent.
func (c *conn) forward(streams map[string]*runStream, u *engine.Update) bool {
	if !c.grant.Allows(auth.Read) || u.Run.Options.Compact != nil {
		return true
	}
	pending := c.pendingFor(u.Run)
	for _, a := range pending {
		c.sendAck(a, *u.Run, u.Event.Seq == 1) // a request that is first seen after the run's first event is a repeat
	}
	t := streams[u.Run.ID]
	if t == nil {
		t = &runStream{}
		streams[u.Run.ID] = t
	}
	t.run = u.Run
	if u.Live != nil {
		if u.Live.Message != t.live.Message {
			c.sendText(t)
			t.sent = 0
		}
		t.live = *u.Live
		return c.sendTextIfDue(t)
	}
	if u.Event.Stream != run.StreamAssistant { // stored assistant events only repeat the live text
		c.sendText(t)
		c.sendEvent(t, u.Event)
	}
	if u.Last {
		delete(streams, u.Run.ID)
		c.sendEnd(t)
		for _, a := range pending {
			if a.final && c.removePending(u.Run.ID, a) {
				c.sendFinal(a, *u.Run)
			}
		}
	}
	return true
}

// sendTextIfDue sends a run's new text if textInterval has passed, and reports whether all text has
// been sent.
func (c *conn) sendTextIfDue(t *runStream) bool {
	if time.Since(t.sentAt) >= textInterval {
		c.sendText(t)
	}
	return !t.hasUnsentText()
}

type agentEvent struct {
	RunID      string     `json:"runId"`
	Seq        int64      `json:"seq"`
	Stream     run.Stream `json:"stream"`
	Time       int64      `json:"ts"`
	Data       any        `json:"data"`
	SessionKey string     `json:"sessionKey"`
	SessionID  string     `json:"sessionId"`
	AgentID    string     `json:"agentId"`
}

type chatEvent struct {
	RunID        string   `json:"runId"`
	SessionKey   string   `json:"sessionKey"`
	Seq          int64    `json:"seq"`
	State        string   `json:"state"`
	Message      *message `json:"message,omitempty"`
	DeltaText    string   `json:"deltaText,omitempty"`
	Replace      bool     `json:"replace,omitempty"`
	StopReason   string   `json:"stopReason,omitempty"`
	ErrorMessage string   `json:"errorMessage,omitempty"`
}

// sessionKeyOf returns a run's session key as the client expects it: on protocol 3, as the caller
// wrote it.
func (c *conn) sessionKeyOf(r *run.Run) string {
	if c.protocol < 4 {
		return cmp.Or(r.Options.CallerKey, r.SessionKey)
	}
	return r.SessionKey
}

func (c *conn) emitAgent(t *runStream, stream run.Stream, at time.Time, data any) {
	t.seq++
	c.emit("agent", agentEvent{
		RunID: t.run.ID, Seq: t.seq, Stream: stream, Time: millis(at), Data: data,
		SessionKey: c.sessionKeyOf(t.run), SessionID: t.run.SessionID, AgentID: t.run.Agent,
	})
}

func (c *conn) emitChat(t *runStream, e chatEvent, text string) {
	e.RunID = t.run.ID
	e.SessionKey = c.sessionKeyOf(t.run)
	e.Seq = t.seq
	if text != "" {
		e.Message = &message{Role: "assistant", Content: textContent(text), Time: millis(time.Now())}
	}
	c.emit("chat", e)
}

type textData struct {
	Text  string `json:"text"`
	Delta string `json:"delta"`
}

func (c *conn) sendText(t *runStream) {
	if !t.hasUnsentText() {
		return
	}
	text := t.live.Text
	delta := text[t.sent:]
	now := time.Now()
	c.emitAgent(t, run.StreamAssistant, now, textData{text, delta})
	e := chatEvent{State: "delta"}
	if c.protocol >= 4 {
		e.DeltaText = delta
		e.Replace = t.sent == 0 && !t.sentAt.IsZero()
	}
	c.emitChat(t, e, text)
	t.sent = len(text)
	t.sentAt = now
}

type lifecycleData struct {
	Phase      string `json:"phase"`
	StartedAt  int64  `json:"startedAt,omitempty"`
	EndedAt    int64  `json:"endedAt,omitempty"`
	Error      string `json:"error,omitempty"`
	Aborted    bool   `json:"aborted,omitempty"`
	StopReason string `json:"stopReason,omitempty"`
}

type toolData struct {
	Phase   run.Phase       `json:"phase"`
	Name    string          `json:"name"`
	CallID  string          `json:"toolCallId"`
	Args    json.RawMessage `json:"args,omitempty"`
	IsError *bool           `json:"isError,omitempty"`
	Result  *toolResult     `json:"result,omitempty"`
}

type toolResult struct {
	Content []block `json:"content"`
}

func (c *conn) sendEvent(t *runStream, e run.Event) {
	r := t.run
	switch e.Stream {
	case run.StreamLifecycle:
		data := lifecycleData{Phase: "end", StartedAt: millis(r.StartedAt), EndedAt: millis(r.EndedAt)}
		switch r.State {
		case run.Succeeded:
		case run.Cancelled:
			data.Aborted = true
			data.StopReason = stopByRequest
		case run.Failed:
			data.Phase = "error"
			data.Error = r.Error.Message
		default:
			data.Phase = "start"
			// OpenClaw's TUI stays busy for ever if it reads a run's ack, start and
			// end at once, unless a chat event comes before the start.
			if c.tui {
				c.emitChat(t, chatEvent{State: "delta"}, "")
			}
		}
		c.emitAgent(t, e.Stream, e.Time, data)
	case run.StreamTool:
		var step run.ToolStep
		if !c.toolEvents && !r.Options.Verbose || json.Unmarshal(e.Data, &step) != nil {
			return
		}
		data := toolData{Phase: step.Phase, Name: step.Name, CallID: step.ID, Args: step.Input}
		if step.Phase == run.PhaseResult {
			data.IsError = &step.IsError
			data.Result = &toolResult{textContent(step.Output)}
		}
		c.emitAgent(t, e.Stream, e.Time, data)
	case run.StreamNotice, run.StreamApproval, run.StreamJob:
		c.emitAgent(t, e.Stream, e.Time, e.Data)
	}
}

func (c *conn) sendEnd(t *runStream) {
	switch r := t.run; r.State {
	case run.Cancelled:
		c.emitChat(t, chatEvent{State: "aborted", StopReason: stopByRequest}, r.Output)
	case run.Failed:
		c.emitChat(t, chatEvent{State: "error", ErrorMessage: r.Error.Message}, "")
	default:
		c.emitChat(t, chatEvent{State: "final", StopReason: "stop"}, r.Output)
	}
}
