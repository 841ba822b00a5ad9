package webhook

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"reins/internal/base/wake"
	"reins/internal/core/run"
	"reins/internal/core/store"
	"reins/internal/wire/admission"
)

const (
	maxCallbackBytes = 12 << 20
	maxProgressBytes = 64 << 10
	maxProgressRate  = 50              // a second, for one run
	pollNoted        = 4 * time.Second // how often other nodes learn that a worker polls
	maxPollWait      = 25 * time.Second
	// settling is how long a request waits for a run's worker: to end the run
	// after its callback, or to have it again after a restart.
	settling = 2 * time.Second
)

var (
	errUnauthorized = &run.Error{Code: run.CodeUnauthorized, Message: "Unauthorized"}
	errTooLarge     = run.Errorf(run.CodeTooLarge, "the body is over the limit: %d MiB for a callback, and otherwise %d KiB", maxCallbackBytes>>20, maxProgressBytes>>10)
)

type status struct {
	Status string        `json:"status"`
	Reason store.Receipt `json:"reason,omitempty"`
}

func statusOf(receipt store.Receipt) status {
	if receipt == store.Accepted {
		return status{Status: "ok"}
	}
	return status{"ignored", receipt}
}

// request is an agent's request that has shown its secret.
type request struct {
	ctx       context.Context
	secret    string
	rotations int // as of before the secret was checked
	agent     run.Agent
	body      []byte
	doc       gjson.Result
}

// Serve answers one of the routes that agents call: "callback", "progress" or "poll".
func (r *Service) Serve(route string) http.HandlerFunc {
	serve, limit := r.callback, int64(maxCallbackBytes)
	switch route {
	case "progress":
		serve, limit = r.progress, maxProgressBytes
	case "poll":
		serve, limit = r.poll, maxProgressBytes
	}
	return func(w http.ResponseWriter, hr *http.Request) {
		req, done, err := r.admit(w, hr, limit)
		defer done()
		var answer any
		if err == nil {
			answer, err = serve(req)
		}
		if elsewhere, ok := answer.(http.Handler); ok {
			hr.Body, hr.ContentLength = io.NopCloser(bytes.NewReader(req.body)), int64(len(req.body))
			elsewhere.ServeHTTP(w, hr)
			return
		}
		code := http.StatusOK
		if err != nil {
			e := run.Public(err)
			answer, code = struct {
				Error string `json:"error"`
			}{e.Message}, cmp.Or(map[run.Code]int{
				run.CodeInvalid: http.StatusBadRequest, run.CodeUnauthorized: http.StatusUnauthorized, run.CodeNotFound: http.StatusNotFound,
				run.CodeTooLarge: http.StatusRequestEntityTooLarge, run.CodeRateLimited: http.StatusTooManyRequests,
				run.CodeUnavailable: http.StatusServiceUnavailable,
			}[e.Code], http.StatusInternalServerError)
		}
		switch {
		case code == http.StatusUnauthorized && route != "poll":
			r.refusedAt.Store(time.Now().UnixMilli())
		case code == http.StatusTooManyRequests, code == http.StatusServiceUnavailable:
			w.Header().Set("Retry-After", "1")
		case code == http.StatusInternalServerError && hr.Context().Err() == nil:
			r.opts.Log.Error("an agent's request failed", "route", route, "err", err)
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(code)
		_ = admission.Write(w, ascii(run.JSON(answer)))
	}
}

// admit checks the secret, and only then reads the body.
func (r *Service) admit(w http.ResponseWriter, hr *http.Request, limit int64) (req request, done func(), err error) {
	req.ctx, req.secret = hr.Context(), hr.Header.Get("X-Runtime-Secret")
	if err := r.recognise(&req); err != nil {
		return req, func() {}, err
	}
	admission.Known(hr)
	req.body, done, err = admission.Body(w, hr, limit, errTooLarge)
	if err != nil {
		return req, done, err
	}
	req.doc = gjson.ParseBytes(req.body)
	if !run.ValidJSON(req.body) || !req.doc.IsObject() {
		err = run.Errorf(run.CodeInvalid, "the body must be a JSON object, nested at most %d deep", run.MaxJSONDepth)
	}
	return req, done, err
}

// recognise finds the agent whose secret a request has.
func (r *Service) recognise(req *request) error {
	r.mu.Lock()
	req.rotations = r.rotations
	r.mu.Unlock()
	id, err := r.identify(req.ctx, req.secret)
	if id != "" {
		req.agent, err = r.Agent(req.ctx, id)
	}
	if id == "" && err == nil || run.CodeOf(err) == run.CodeNotFound {
		return errUnauthorized
	}
	return err
}

const unknownTask store.Receipt = "unknown_task"

// find returns the run that a request is about, or a reason to ignore the request.
func (r *Service) find(req request) (found run.Run, ignored store.Receipt, err error) {
	id := req.doc.Get("task_id").Str
	if id == "" {
		return found, "", run.Errorf(run.CodeInvalid, "task_id is required: send back the one from the task")
	}
	found, err = r.Store.Run(req.ctx, id)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return found, unknownTask, nil
	case err == nil && found.Agent != req.agent.ID:
		return found, "", errUnauthorized
	case err != nil || found.State.Ended():
	case !req.agent.Capabilities.Callback && !r.has(id):
		return found, unknownTask, nil // another runtime has it
	case req.agent.Capabilities.Polls:
		// Its state cannot tell: a run is running for a moment before it is put on offer.
		if claimed, err := r.Store.Dispatched(req.ctx, id); !claimed {
			return found, store.NotClaimed, err
		}
	}
	return found, "", err
}

func (r *Service) callback(req request) (any, error) {
	c, artifacts, err := readCallback(req.doc)
	if err != nil {
		return nil, err
	}
	found, ignored, err := r.find(req)
	if err != nil || ignored != "" {
		return statusOf(ignored), err
	}
	if req.agent.DLP != run.DLPOff {
		if clean, kinds := r.opts.Scanner.RedactJSON(run.JSON(c)); kinds != nil {
			c = run.Callback{}
			_ = json.Unmarshal(clean, &c) // redacting keeps JSON valid
		}
	}
	receipt, err := r.Store.PutCallback(req.ctx, found.ID, c, artifacts)
	if err != nil {
		return nil, err
	}
	// Whoever looks at the run after this answer should find it ended.
	if receipt == store.Accepted && found.Options.Check == "" {
		ctx, cancel := context.WithTimeout(req.ctx, settling)
		defer cancel()
		_, _ = r.Wait(ctx, found.ID)
	}
	return statusOf(receipt), nil
}

func (r *Service) progress(req request) (any, error) {
	report, keep := readReport(req.doc.Get("event"))
	if report.Type == "" {
		return nil, run.Errorf(run.CodeInvalid, "event.event_type is required")
	}
	found, ignored, err := r.find(req)
	if err != nil || ignored != "" {
		return statusOf(ignored), err
	}
	if receipt, err := r.Store.Receipt(req.ctx, found); receipt != store.Accepted || err != nil {
		return statusOf(receipt), err
	}
	if elsewhere := r.Holder(req.ctx, found.ID); elsewhere != nil {
		return elsewhere, nil
	}
	t := r.lockTask(req.ctx, found.ID)
	if t == nil {
		return nil, run.Errorf(run.CodeUnavailable, "the run is not being worked on just now: send it again")
	}
	defer t.mu.Unlock()
	if t.closed || run.CodeOf(context.Cause(t.ctx)) == run.CodeCancelled {
		return statusOf(store.Late), nil
	}
	now := time.Now()
	t.recent = slices.DeleteFunc(t.recent, func(at time.Time) bool { return now.Sub(at) >= time.Second })
	if len(t.recent) >= maxProgressRate {
		return nil, run.Errorf(run.CodeRateLimited, "over the limit of %d progress posts a second", maxProgressRate)
	}
	t.recent = append(t.recent, now)
	defer wake.Up(t.progressed)
	if t.at.Delivered && (!keep || t.at.reported() == maxReports) {
		return statusOf(store.Accepted), nil
	}
	return statusOf(store.Accepted), t.stepLocked(func(at *checkpoint) []run.Event {
		events := at.deliver()
		if keep {
			events = append(events, at.report(report)...)
		}
		return events
	})
}

type polled struct {
	Task json.RawMessage `json:"task"`
}

func (r *Service) poll(req request) (any, error) {
	id := req.doc.Get("agent_id").Str
	switch {
	case id == "":
		return nil, run.Errorf(run.CodeInvalid, "agent_id is required")
	case id != req.agent.ID:
		return nil, errUnauthorized
	case !req.agent.Capabilities.Polls:
		return nil, run.Errorf(run.CodeNotFound, "agent %s is not in pull mode: set its runtime to local", id)
	}
	if r.Store.Shared() {
		if s, err := r.secret(req.ctx, id); err == nil && time.Since(s.polledAt) > pollNoted {
			_ = r.Store.NotePoll(req.ctx, id) // it is only for show
		}
	}
	wait := time.Duration(min(amount(req.doc.Get("wait")), maxPollWait.Seconds()) * float64(time.Second))
	for deadline := time.Now().Add(wait); ; {
		var t *task
		var doubt bool
		r.await(req.ctx, time.Until(deadline), func() bool {
			// A poll that was held must not outlast its secret or its caller.
			doubt = r.rotations != req.rotations
			if doubt {
				return true
			} else if r.polled[id] = time.Now(); len(r.offered[id]) > 0 && req.ctx.Err() == nil {
				t, r.offered[id] = r.offered[id][0], r.offered[id][1:]
			}
			return t != nil
		})
		if doubt {
			if err := r.recognise(&req); err != nil {
				return nil, err
			}
			continue
		} else if t == nil {
			return polled{}, nil
		}
		wake.Up(t.claimed)
		if body, ok := <-t.handed; ok {
			return polled{body}, nil
		}
	}
}
