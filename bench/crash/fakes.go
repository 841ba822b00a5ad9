package crash

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"time"

	"reins/client"
	"reins/internal/core/run"
	"reins/internal/ingress/channel/channeltest"
	"reins/internal/ingress/channel/telegram/telegramtest"
	"reins/internal/model/modeltest"
)

// fakes is the model, the server that tools call, and the webhook agents.
func (r *rig) fakes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/v1/", modeltest.Handler(r.model))
	mux.HandleFunc("GET /effect/{ticket}/{step}", r.effect)
	mux.HandleFunc("POST /hook", r.hook)
	return mux
}

func effectURL(world string, ticket, step int) string {
	return fmt.Sprintf("%s/effect/%d/%d", world, ticket, step)
}

// model asks for each of a ticket's side effects in turn, and then answers. It
// never asks again for one that has a result, even an unknown one.
func (r *rig) model(req modeltest.Request) modeltest.Turn {
	var t *ticket
	prior, results := -1, 0
	for _, m := range slices.Backward(req.Messages) {
		switch {
		case t == nil && m.Role == run.RoleTool:
			results++
		case t == nil && m.Role == run.RoleUser:
			t = r.ticket(numberAfter(askMark, m.Text()))
		case t != nil && prior < 0 && m.Role == run.RoleAssistant:
			prior = numberAfter(answerMark, m.Text())
		}
	}
	if t == nil {
		return modeltest.Turn{Text: "Hello."}
	}
	turn := modeltest.Turn{Pieces: []string{"Done.\n", t.answer()}, OutputTokens: 5}
	switch {
	case t.kind == kindBudget:
		turn.OutputTokens = dearTokens
	case t.kind != kindJob && results < t.steps:
		turn.Pieces = nil
		turn.Calls = []modeltest.Call{{Name: "fetch_url", Input: fmt.Sprintf(`{"url":%q}`, effectURL(r.world, t.n, results))}}
	case t.hang:
		turn.Hold = make(chan struct{})
	}
	r.note(func() { t.priors = including(t.priors, prior) })
	if sleep(req.Context, t.lag) && turn.Hold == nil {
		r.note(func() { t.tokens += turn.OutputTokens })
	}
	return turn
}

// effect happens at once and is confirmed later, which leaves a crash time to come between.
func (r *rig) effect(w http.ResponseWriter, req *http.Request) {
	n, _ := strconv.Atoi(req.PathValue("ticket"))
	step, _ := strconv.Atoi(req.PathValue("step"))
	t := r.ticket(n)
	if t == nil || step < 0 || step >= maxSteps {
		http.NotFound(w, req)
		return
	}
	r.note(func() { t.effects[step]++ })
	sleep(req.Context(), t.lag)
	_, _ = io.WriteString(w, "done")
}

type dispatch struct {
	TaskID   string `json:"task_id"`
	Task     string `json:"task"`
	Callback string `json:"callback_url"`
}

type callback struct {
	TaskID  string `json:"task_id"`
	Success bool   `json:"success"`
	Output  string `json:"output"`
}

// hook is a webhook agent that keeps the contract: it drops a dispatch whose id it
// has seen, and repeats its callback until that is answered.
func (r *rig) hook(w http.ResponseWriter, req *http.Request) {
	var d dispatch
	_ = json.NewDecoder(req.Body).Decode(&d) // one that was cut off names no ticket
	t := r.ticket(numberAfter(askMark, d.Task))
	if t == nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	id, seen := req.Header.Get("Webhook-Id"), false
	r.note(func() {
		seen = slices.Contains(t.dispatches, id)
		t.dispatches, t.ids = including(t.dispatches, id), including(t.ids, d.TaskID)
	})
	if !seen && !t.hang {
		r.background(func() { r.callBack(r.life, t, d, t.answer()) })
		if t.rival {
			r.background(func() { r.callBack(r.life, t, d, "On second thoughts.\n"+t.answer()) })
		}
	}
	sleep(req.Context(), 10*time.Millisecond)
	w.WriteHeader(http.StatusAccepted)
}

func (r *rig) callBack(ctx context.Context, t *ticket, d dispatch, output string) {
	header := http.Header{"Content-Type": {"application/json"}}
	r.note(func() { header.Set("X-Runtime-Secret", r.secrets[t.agent]) })
	sleep(ctx, t.lag)
	var answer struct{ Status string }
	_, err := insist(ctx, r, func() (int, error) {
		status, body, err := r.fetch(ctx, http.MethodPost, d.Callback, header, run.JSON(callback{d.TaskID, !t.fail, output}))
		switch {
		case err != nil || status >= http.StatusBadGateway:
			return status, client.ErrUnreachable
		case status != http.StatusOK:
			return status, &client.Error{Status: status, Code: fmt.Sprint("callback ", status), Message: string(body)}
		}
		return status, json.Unmarshal(body, &answer)
	})
	if err != nil && ctx.Err() == nil {
		r.witness(checkLost, "%s: its callback was told: %v", t, err)
	} else if answer.Status == "ok" {
		r.note(func() { t.accepted = append(t.accepted, output) })
	}
}

func (r *rig) fakeTelegram() *telegramtest.Server {
	s := telegramtest.New(host{rig: r})
	s.OnSend(func(channeltest.Sent) channeltest.Verdict {
		time.Sleep(3 * time.Millisecond) // for a crash to fall in
		return channeltest.Accept
	})
	return s
}

// host is as much of a test as the fake Telegram needs.
type host struct {
	testing.TB
	rig *rig
}

func (h host) Helper()           {}
func (h host) Cleanup(f func())  { h.rig.atClose(f) }
func (h host) Fatal(args ...any) { panic(fmt.Sprint(args...)) }
func (h host) Error(args ...any) { h.Errorf("%s", fmt.Sprint(args...)) }

func (h host) Errorf(format string, args ...any) { h.rig.witness(checkReplies, format, args...) }
