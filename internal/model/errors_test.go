package model_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"reins/internal/core/run"
	"reins/internal/model"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
)

func rateLimited(header, value string) modeltest.Turn {
	return modeltest.Turn{Status: 429, Header: http.Header{header: {value}}, Body: "slow down"}
}

func TestRetryableErrorsAreRetried(t *testing.T) {
	eachAPI(t, func(t *testing.T, api model.API) {
		for words, turn := range map[string]modeltest.Turn{
			"answered 529":     {Status: 529},
			"slow down":        rateLimited("Retry-After-Ms", "1"),
			"unexpected EOF":   {Text: "void", Calls: []modeltest.Call{readA}, Cut: true},
			"format: <html>":   {Body: "<html>Sign in</html>"},
			"format: {broken":  {Body: "data: {broken\n\n"},
			"holds no message": {Body: `{"ok":true}`},
			"was cut off":      {Body: "\x00\xff garbage"},
			"was empty":        {Status: 200},
			"an empty reply":   {Text: "\n\n"},
			"over the limit":   {Text: strings.Repeat("x", 4<<20+1)},
			"Overloaded":       {Body: "event: error\ndata: " + `{"error":{"type":"overloaded_error","message":"Overloaded"}}` + "\n\n"},
		} {
			c := setUp(t, api, modeltest.Sequence(turn, modeltest.Turn{Text: "ok"})).mustComplete(chat())
			expect.Contains(t, strings.Join(c.notices, "\n"), words)
			expect.Same(t, []any{c.Text(), c.streamed, c.Stop}, []any{"ok", "ok", run.StopEnd})
			if turn.Text != "" && c.charged.OutputTokens <= c.Usage.OutputTokens {
				t.Errorf("%s: the failed attempt was not charged: %+v", words, c.charged)
			}
		}
	})
}

func TestAStalledServerTimesOut(t *testing.T) {
	eachAPI(t, func(t *testing.T, api model.API) {
		for _, script := range []modeltest.Script{
			modeltest.Sequence(modeltest.Turn{Text: "so", Hold: make(chan struct{})}),
			func(r modeltest.Request) modeltest.Turn { <-r.Context.Done(); return modeltest.Turn{} },
		} {
			r := setUp(t, api, script, func(p *model.Provider, _ *model.Settings) { p.IdleTimeout = run.Duration(20 * time.Millisecond) })
			r.try(chat()).failed(t, run.CodeModelUnavailable, "sent nothing for 20ms")
		}
	})
}

func TestCancellingHangsUp(t *testing.T) {
	eachAPI(t, func(t *testing.T, api model.API) {
		r := setUp(t, api, modeltest.Sequence(modeltest.Turn{Text: "so far", Hold: make(chan struct{})}))
		ctx, cancel := context.WithCancelCause(t.Context())
		c := r.complete(ctx, "a", chat(), &call{onSay: func() { cancel(run.ErrStopping) }})
		expect.Same(t, []any{c.err, c.charged.OutputTokens, len(c.notices)}, []any{run.ErrStopping, int64(2), 0})
		<-r.last().Context.Done()
	})
}

func TestHowProviderErrorsAreHandled(t *testing.T) {
	for _, c := range []struct {
		status      int
		body        string
		code        run.Code
		words, sent string
		window      int
	}{
		{500, "oops", run.CodeModelUnavailable, "answered 500: oops", "aaaabbbb", 128000},
		{429, "slow down", run.CodeRateLimited, "try again in", "aaaabbbb", 128000},
		{401, `{"error":"who?"}`, run.CodeModelUnavailable, "api_key", "ab", 128000},
		{307, "", run.CodeModelUnavailable, "base_url", "ab", 128000},
		{429, `{"error":{"code":"insufficient_quota","message":"Pay."}}`, run.CodeModelUnavailable, "Pay.", "ab", 128000},
		{400, `[{"error":{"message":"bad\n\u001b[2J"}}]`, run.CodeModelRejected, "400: bad [2J", "a", 128000},
		{400, "prompt is too long: 9000 tokens > 8000 maximum", run.CodeContextOverflow, "too long", "aa", 8000},
		{400, "This model's maximum context length is 4096 tokens.", run.CodeContextOverflow, "4096", "aa", 4096},
		{400, `{"error":{"type":"exceed_context_size_error","n_ctx":2048}}`, run.CodeContextOverflow, "2048", "aa", 2048},
	} {
		turn := modeltest.Turn{Status: c.status, Body: c.body, Header: http.Header{"Location": {"/v1/messages"}}}
		r := setUp(t, model.OpenAI, modeltest.Sequence(turn), fallback)
		r.try(chat()).failed(t, c.code, c.words)
		expect.Same(t, []any{r.tries("a") + r.tries("b"), r.model("a").Window()}, []any{c.sent, c.window})
	}
}

// tries repeats an alias once for each request that went to its model.
func (r fixture) tries(alias string) (marks string) {
	for _, req := range r.Requests() {
		if req.Model == "model-"+alias {
			marks += alias
		}
	}
	return marks
}

func TestOnlyTheLimitedModelCoolsDown(t *testing.T) {
	eachAPI(t, func(t *testing.T, api model.API) {
		r := setUp(t, api, func(r modeltest.Request) modeltest.Turn {
			if r.Model == "model-a" {
				return rateLimited("Retry-After", "30")
			}
			return modeltest.Turn{Text: "ok"}
		}, fallback)
		var wg sync.WaitGroup
		for range 10 {
			wg.Go(func() {
				if c := r.try(chat()); c.Model.Name != "model-b" {
					t.Errorf("got %+v, %v", c.Model, c.err)
				}
			})
		}
		wg.Wait()
		before := r.tries("a")
		expect.Same(t, r.mustComplete(chat()).Model.Name, "model-b")
		expect.Same(t, r.tries("a"), before)
	})
}

func TestTheCallerIsToldHowLongALimitLasts(t *testing.T) {
	r := setUp(t, model.OpenAI, modeltest.Sequence(rateLimited("Retry-After", "30")))
	for range 2 { // the second caller is told without the server being asked
		ctx, cancel := context.WithCancel(t.Context())
		c := r.complete(ctx, "a", chat(), &call{onRetry: cancel})
		var seconds int
		_, wait, _ := strings.Cut(c.notices[0], "trying a in ")
		if _, err := fmt.Sscanf(wait, "%ds", &seconds); err != nil || seconds < 20 || seconds > 33 || !errors.Is(c.err, context.Canceled) {
			t.Errorf("got %q, %v", c.notices, c.err)
		}
	}
	expect.Same(t, r.tries("a"), "a")

	at := time.Now().Add(10*time.Minute + 30*time.Second).UTC().Format(http.TimeFormat)
	setUp(t, model.OpenAI, modeltest.Sequence(rateLimited("Retry-After", at)), fallback).try(chat()).failed(t, run.CodeRateLimited, "try again in 1")
}

func TestTheKeyIsNeverShown(t *testing.T) {
	eachAPI(t, func(t *testing.T, api model.API) {
		for _, turn := range []modeltest.Turn{
			{Status: 401, Body: "bad key " + apiKey},
			{Status: 401, Body: `{"error":{"message":"bad key ` + strings.ReplaceAll(apiKey, "/", `\/`) + `"}}`},
			{Status: 500, Body: strings.Repeat("x", 385) + apiKey},
			{Body: `data: {"error":"` + apiKey + `"}` + "\n\n"},
			{Body: `{"echo":"` + apiKey + `"}`},
			{Body: "<p>" + apiKey},
		} {
			c := setUp(t, api, modeltest.Sequence(turn)).try(chat())
			if shown := fmt.Sprint(c.err, c.notices); strings.Contains(shown, "sk-test") || !strings.Contains(shown, "[the API key]") {
				t.Error(shown)
			}
		}
	})
}
