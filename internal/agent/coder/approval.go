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
	"reins/internal/wire/jobframe"
)

// followPlan is the action that policy is asked about for a plan. The agent requests no approval
// for file and shell actions: the bridge does that itself, so each approval is bound to exactly
// what the bridge then does.
const followPlan run.Action = "FOLLOW_PLAN"

// approvalTimeout is longer than any gateway's, so that the gateway's timeout is the one that
// applies.
const approvalTimeout = 24 * time.Hour

// approvalRequest asks a person to approve a plan.
type approvalRequest struct {
	ID    string `json:"approvalId"`
	JobID string `json:"jobId"`
	bridgeapi.Claim
	ExpiresAt time.Time `json:"expiresAt"`
	Summary   string    `json:"summary,omitempty"`

	decided *atomic.Bool
	answer  chan run.ApprovalState
}

func newApprovalRequest(jobID, plan string) *approvalRequest {
	return &approvalRequest{
		ID: run.NewID(), JobID: jobID, Claim: bridgeapi.Claim{Action: followPlan, Hash: fmt.Sprintf("%x", sha256.Sum256([]byte(plan)))},
		Summary: plan, ExpiresAt: time.Now().Add(approvalTimeout).UTC(), decided: new(atomic.Bool), answer: make(chan run.ApprovalState, 1),
	}
}

// auditEvent is the payload of an audit.event.
type auditEvent struct {
	Event    string `json:"action"`
	Decision string `json:"decision"`
	bridgeapi.Claim
}

// approvePlan returns nil if the plan may be followed, asking a person if policy says so.
func (w *worker) approvePlan(ctx context.Context, plan string) error {
	approval := newApprovalRequest(w.job.JobID, plan)
	decision, err := w.bridge.checkPolicy(ctx, w.job.jobRequest, approval.Claim)
	if err != nil {
		return err
	}
	if decision == "require_human" {
		defer approval.decided.Store(true)
		w.job.mu.Lock()
		w.job.approval = approval
		w.job.mu.Unlock()
		w.job.emit("audit.event", auditEvent{"approval_requested", decision, approval.Claim})
		w.updateProgress(func(p *progress) { p.State, p.ApprovalID = "waiting_approval", approval.ID })
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(approvalTimeout):
		case answer := <-approval.answer:
			if answer == run.Approved {
				decision = "allow"
			}
		}
		w.updateProgress(func(p *progress) { p.State, p.ApprovalID = "running", "" })
	}
	if decision != "allow" {
		return run.Errorf(run.CodeDenied, "the plan was denied")
	}
	return nil
}

func (s *server) approvals() (all []*approvalRequest) {
	for _, j := range s.allJobs() {
		j.mu.Lock()
		if j.approval != nil {
			all = append(all, j.approval)
		}
		j.mu.Unlock()
	}
	return all
}

type approvalList struct {
	Approvals []approvalRequest `json:"approvals"`
}

func (s *server) handleListApprovals(_ http.ResponseWriter, r *http.Request) (int, any) {
	list := approvalList{[]approvalRequest{}}
	for _, approval := range s.approvals() {
		if job := r.URL.Query().Get("jobId"); !approval.decided.Load() && (job == "" || job == approval.JobID) {
			listed := *approval
			listed.Summary = ""
			list.Approvals = append(list.Approvals, listed)
		}
	}
	return http.StatusOK, list
}

func (s *server) withApproval(serve func(*approvalRequest, *http.Request) (int, any)) handler {
	return func(_ http.ResponseWriter, r *http.Request) (int, any) {
		for _, approval := range s.approvals() {
			if approval.ID == r.PathValue("id") {
				return serve(approval, r)
			}
		}
		return http.StatusNotFound, errorBody{Code: "unknown_approval"}
	}
}

func handleDecision(approval *approvalRequest, r *http.Request) (int, any) {
	var d jobframe.Decision
	switch {
	case !decodeBody(r, &d):
		return http.StatusBadRequest, errorBody{Code: "invalid_body"}
	case d.Decision != run.Approved && d.Decision != run.Denied:
		return http.StatusBadRequest, errorBody{"invalid", "decision"}
	case approval.decided.Swap(true):
		return http.StatusConflict, errorBody{Code: "already_decided"}
	}
	approval.answer <- d.Decision
	return http.StatusOK, d
}
