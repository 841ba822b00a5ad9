package coder

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"reins/internal/core/run"
	"reins/internal/wire/bridgeapi"
)

// followPlan is the action by which policy is asked about a plan. The workspace's
// own actions need no question from here: the bridge asks about each, bound to
// exactly what it then does.
const followPlan run.Action = "FOLLOW_PLAN"

// patience is longer than any gateway waits, so that it is the gateway that decides.
const patience = 24 * time.Hour

// question is a request for approval.
type question struct {
	ID    string `json:"approvalId"`
	JobID string `json:"jobId"`
	bridgeapi.Claim
	ExpiresAt time.Time `json:"expiresAt"`
	Summary   string    `json:"summary,omitempty"`

	settled *atomic.Bool
	answer  chan run.ApprovalState
}

func newQuestion(jobID, plan string) *question {
	return &question{
		ID: run.NewID(), JobID: jobID, Claim: bridgeapi.Claim{Action: followPlan, Hash: fmt.Sprintf("%x", sha256.Sum256([]byte(plan)))},
		Summary: plan, ExpiresAt: time.Now().Add(patience).UTC(), settled: new(atomic.Bool), answer: make(chan run.ApprovalState, 1),
	}
}

// report is the payload of an audit.event.
type report struct {
	Event    string `json:"action"`
	Decision string `json:"decision"`
	bridgeapi.Claim
}

// clear returns nil if the plan may be followed, asking a person if policy says so.
func (w *work) clear(ctx context.Context, plan string) error {
	q := newQuestion(w.job.JobID, plan)
	decision, err := w.bridge.checkPolicy(ctx, w.job.order, q.Claim)
	if err != nil {
		return err
	}
	if decision == "require_human" {
		defer q.settled.Store(true)
		w.job.mu.Lock()
		w.job.asked = q
		w.job.mu.Unlock()
		w.job.emit("audit.event", report{"approval_requested", decision, q.Claim})
		w.tell(func(p *progress) { p.State, p.ApprovalID = "waiting_approval", q.ID })
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(patience):
		case answer := <-q.answer:
			decision = map[run.ApprovalState]string{run.Approved: "allow"}[answer]
		}
		w.tell(func(p *progress) { p.State, p.ApprovalID = "running", "" })
	}
	if decision != "allow" {
		return run.Errorf(run.CodeDenied, "the plan was denied")
	}
	return nil
}

func (s *server) questions() (all []*question) {
	for _, j := range s.allJobs() {
		j.mu.Lock()
		if j.asked != nil {
			all = append(all, j.asked)
		}
		j.mu.Unlock()
	}
	return all
}

type questionList struct {
	Approvals []question `json:"approvals"`
}

func (s *server) listQuestions(_ http.ResponseWriter, r *http.Request) (int, any) {
	list := questionList{[]question{}}
	for _, q := range s.questions() {
		if job := r.URL.Query().Get("jobId"); !q.settled.Load() && (job == "" || job == q.JobID) {
			listed := *q
			listed.Summary = ""
			list.Approvals = append(list.Approvals, listed)
		}
	}
	return http.StatusOK, list
}

func (s *server) aboutQuestion(serve func(*question, *http.Request) (int, any)) handler {
	return func(_ http.ResponseWriter, r *http.Request) (int, any) {
		for _, q := range s.questions() {
			if q.ID == r.PathValue("id") {
				return serve(q, r)
			}
		}
		return http.StatusNotFound, refusal{Code: "unknown_approval"}
	}
}

type decision struct {
	Decision run.ApprovalState `json:"decision"`
	By       string            `json:"decidedBy"`
}

func decide(q *question, r *http.Request) (int, any) {
	var d decision
	switch {
	case !read(r, &d):
		return http.StatusBadRequest, refusal{Code: "invalid_body"}
	case d.Decision != run.Approved && d.Decision != run.Denied:
		return http.StatusBadRequest, refusal{"invalid", "decision"}
	case q.settled.Swap(true):
		return http.StatusConflict, refusal{Code: "already_decided"}
	}
	q.answer <- d.Decision
	return http.StatusOK, d
}
