package coder

import (
	"bytes"
	"cmp"
	"context"
	"crypto/subtle"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/google/uuid"

	"reins/internal/base/sse"
	"reins/internal/core/run"
	"reins/internal/wire/jobframe"
)

const (
	// maxJobsKept is how many of the latest jobs can be queried.
	maxJobsKept  = 32
	maxBodyBytes = 8 << 20
)

// server is the job API.
type server struct {
	ctx     context.Context
	opts    Options
	env     environment
	workers sync.WaitGroup

	mu   sync.Mutex
	jobs []*job // the last one may be running
}

// jobRequest is the body of a request for a new job. Its options, workspace path, policy and budget
// are accepted and ignored, because the bridge enforces the settings that they describe.
type jobRequest struct {
	jobframe.Request
	Policy json.RawMessage `json:"policy"`
	Budget json.RawMessage `json:"budget"`
}

// invalidField names the first field that is missing or malformed.
func (request jobRequest) invalidField() string {
	switch {
	case uuid.Validate(request.JobID) != nil:
		return "jobId"
	case uuid.Validate(request.TenantID) != nil:
		return "tenantId"
	case uuid.Validate(request.WorkspaceID) != nil:
		return "workspaceId"
	case request.Repo.Provider == "" || request.Repo.Org == "" || request.Repo.Repo == "":
		return "repoRef"
	case request.LLM.Alias == "":
		return "llm.alias"
	case request.LLM.Key == "":
		return "llm.key"
	case strings.TrimSpace(request.Prompt.Text) == "":
		return "request.text"
	}
	return ""
}

type errorBody struct {
	Code  string `json:"error"`
	Field string `json:"field,omitempty"`
}

type jobState struct {
	JobID   string `json:"jobId"`
	State   string `json:"state"`
	Created *bool  `json:"created,omitempty"`
}

// handler returns a status and a JSON body, or 0 if it has written the response itself.
type handler func(http.ResponseWriter, *http.Request) (int, any)

func (s *server) routes() http.Handler {
	mux := http.NewServeMux()
	route := func(pattern string, serve handler) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			status, body := http.StatusUnauthorized, any(errorBody{Code: "unauthorized"})
			authorized := subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+s.env.token)) == 1
			if authorized || r.URL.Path == "/local/v1/health" {
				status, body = serve(w, r)
			}
			if status != 0 {
				w.Header().Set("Content-Type", "application/json")
				w.WriteHeader(status)
				_, _ = w.Write(run.JSON(body))
			}
		})
	}
	route("GET /local/v1/health", s.handleHealth)
	route("POST /local/v1/jobs", s.handleSubmit)
	route("GET /local/v1/jobs/{id}", s.withJob(func(j *job, _ http.ResponseWriter, _ *http.Request) (int, any) {
		return http.StatusOK, jobState{JobID: j.JobID, State: j.state("running")}
	}))
	route("GET /local/v1/jobs/{id}/events", s.withJob(handleEvents))
	route("POST /local/v1/jobs/{id}/cancel", s.withJob(handleCancel))
	route("GET /local/v1/approvals", s.handleListApprovals)
	route("GET /local/v1/approvals/{id}", s.withApproval(func(approval *approvalRequest, _ *http.Request) (int, any) { return http.StatusOK, approval }))
	route("POST /local/v1/approvals/{id}", s.withApproval(handleDecision))
	route("/", func(http.ResponseWriter, *http.Request) (int, any) {
		return http.StatusNotFound, errorBody{Code: "not_found"}
	})
	return mux
}

// decodeBody decodes a JSON object into into, and reports whether it was valid and had no unknown
// fields.
func decodeBody(r *http.Request, into any) bool {
	body, err := io.ReadAll(io.LimitReader(r.Body, maxBodyBytes))
	return err == nil && bytes.HasPrefix(bytes.TrimSpace(body), []byte("{")) && run.DecodeStrict(body, into) == nil
}

// busy reports whether a job is running. The caller holds s.mu.
func (s *server) busy() bool { return len(s.jobs) > 0 && s.jobs[len(s.jobs)-1].state("") != finished }

type health struct {
	Status string `json:"status"`
	Mode   string `json:"mode"`
	Busy   bool   `json:"busy"`
}

func (s *server) handleHealth(http.ResponseWriter, *http.Request) (int, any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return http.StatusOK, health{"up", "local", s.busy()}
}

func (s *server) handleSubmit(_ http.ResponseWriter, r *http.Request) (int, any) {
	var request jobRequest
	switch {
	case !decodeBody(r, &request):
		return http.StatusBadRequest, errorBody{Code: "invalid_body"}
	case request.invalidField() != "":
		return http.StatusBadRequest, errorBody{"invalid", request.invalidField()}
	case request.TenantID != s.env.tenant:
		return http.StatusForbidden, errorBody{Code: "tenant_mismatch"}
	case cmp.Or(request.Kind, "fix") != "fix":
		return http.StatusUnprocessableEntity, errorBody{Code: "unsupported_kind"}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.jobs, func(j *job) bool { return j.JobID == request.JobID }); i >= 0 {
		return http.StatusAccepted, jobState{request.JobID, s.jobs[i].state("running"), new(false)}
	} else if s.busy() {
		return http.StatusConflict, errorBody{Code: "busy"}
	}
	ctx, stop := context.WithCancel(s.ctx)
	j := &job{jobRequest: request, stop: stop, changed: make(chan struct{})}
	s.jobs = append(s.jobs[max(0, len(s.jobs)-maxJobsKept+1):], j)
	s.workers.Go(func() {
		defer stop()
		s.runJob(ctx, j)
	})
	return http.StatusAccepted, jobState{request.JobID, "running", new(true)}
}

func (s *server) allJobs() []*job {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.jobs)
}

func (s *server) withJob(serve func(*job, http.ResponseWriter, *http.Request) (int, any)) handler {
	return func(w http.ResponseWriter, r *http.Request) (int, any) {
		for _, j := range s.allJobs() {
			if j.JobID == r.PathValue("id") {
				return serve(j, w, r)
			}
		}
		return http.StatusNotFound, errorBody{Code: "unknown_job"}
	}
}

func handleEvents(j *job, w http.ResponseWriter, r *http.Request) (int, any) {
	w.Header().Set("Content-Type", "text/event-stream")
	for sent := 0; ; {
		frames, done, changed := j.framesSince(sent)
		for _, f := range frames {
			_, _ = w.Write(sse.Append(nil, sse.Event{Name: "frame", Data: f}))
		}
		sent += len(frames)
		if http.NewResponseController(w).Flush() != nil || done {
			return 0, nil
		}
		select {
		case <-changed:
		case <-r.Context().Done():
			return 0, nil
		}
	}
}

func handleCancel(j *job, _ http.ResponseWriter, r *http.Request) (int, any) {
	if r.ContentLength != 0 && !decodeBody(r, new(jobframe.Cancel)) {
		return http.StatusBadRequest, errorBody{Code: "invalid_body"}
	}
	state := j.state("cancelling")
	j.stop()
	return http.StatusAccepted, jobState{JobID: j.JobID, State: state}
}
