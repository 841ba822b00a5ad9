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
	"reins/internal/host/forge"
)

const (
	// keptJobs is how many jobs can still be asked about.
	keptJobs     = 32
	maxBodyBytes = 8 << 20
)

// server is the job API.
type server struct {
	life    context.Context
	opts    Options
	env     environment
	working sync.WaitGroup

	mu   sync.Mutex
	jobs []*job // the last one may be running
}

// order is the body of a new job.
type order struct {
	JobID       string     `json:"jobId"`
	TenantID    string     `json:"tenantId"`
	WorkspaceID string     `json:"workspaceId"`
	Kind        string     `json:"kind"`
	Repo        forge.Repo `json:"repoRef"`
	LLM         struct {
		Alias string `json:"alias"`
		Key   string `json:"key"`
	} `json:"llm"`
	Request struct {
		Text string `json:"text"`
	} `json:"request"`
	IncidentID string `json:"incidentId"`

	// The bridge decides what these would.
	Policy        json.RawMessage `json:"policy"`
	Budget        json.RawMessage `json:"budget"`
	Options       json.RawMessage `json:"options"`
	WorkspacePath string          `json:"workspacePath"`
}

// invalidField names the first field that is missing or malformed.
func (o order) invalidField() string {
	switch {
	case uuid.Validate(o.JobID) != nil:
		return "jobId"
	case uuid.Validate(o.TenantID) != nil:
		return "tenantId"
	case uuid.Validate(o.WorkspaceID) != nil:
		return "workspaceId"
	case o.Repo.Provider == "" || o.Repo.Org == "" || o.Repo.Repo == "":
		return "repoRef"
	case o.LLM.Alias == "":
		return "llm.alias"
	case o.LLM.Key == "":
		return "llm.key"
	case strings.TrimSpace(o.Request.Text) == "":
		return "request.text"
	}
	return ""
}

type refusal struct {
	Code  string `json:"error"`
	Field string `json:"field,omitempty"`
}

type jobState struct {
	JobID   string `json:"jobId"`
	State   string `json:"state"`
	Created *bool  `json:"created,omitempty"`
}

// handler returns a status and a body, or 0 if it has answered by itself.
type handler func(http.ResponseWriter, *http.Request) (int, any)

func (s *server) routes() http.Handler {
	mux := http.NewServeMux()
	route := func(pattern string, serve handler) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			status, body := http.StatusUnauthorized, any(refusal{Code: "unauthorized"})
			if r.URL.Path == "/local/v1/health" || subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+s.env.token)) == 1 {
				status, body = serve(w, r)
			}
			if status != 0 {
				w.Header().Set("Content-Type", "application/json")
				w.WriteHeader(status)
				_, _ = w.Write(run.JSON(body))
			}
		})
	}
	route("GET /local/v1/health", s.health)
	route("POST /local/v1/jobs", s.submit)
	route("GET /local/v1/jobs/{id}", s.aboutJob(func(j *job, _ http.ResponseWriter, _ *http.Request) (int, any) {
		return http.StatusOK, jobState{JobID: j.JobID, State: j.state("running")}
	}))
	route("GET /local/v1/jobs/{id}/events", s.aboutJob(stream))
	route("POST /local/v1/jobs/{id}/cancel", s.aboutJob(cancel))
	route("GET /local/v1/approvals", s.listQuestions)
	route("GET /local/v1/approvals/{id}", s.aboutQuestion(func(q *question, _ *http.Request) (int, any) { return http.StatusOK, q }))
	route("POST /local/v1/approvals/{id}", s.aboutQuestion(decide))
	route("/", func(http.ResponseWriter, *http.Request) (int, any) {
		return http.StatusNotFound, refusal{Code: "not_found"}
	})
	return mux
}

// read reads a body that may have no other fields than into's.
func read(r *http.Request, into any) bool {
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

func (s *server) health(http.ResponseWriter, *http.Request) (int, any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return http.StatusOK, health{"up", "local", s.busy()}
}

func (s *server) submit(_ http.ResponseWriter, r *http.Request) (int, any) {
	var o order
	switch {
	case !read(r, &o):
		return http.StatusBadRequest, refusal{Code: "invalid_body"}
	case o.invalidField() != "":
		return http.StatusBadRequest, refusal{"invalid", o.invalidField()}
	case o.TenantID != s.env.tenant:
		return http.StatusForbidden, refusal{Code: "tenant_mismatch"}
	case cmp.Or(o.Kind, "fix") != "fix":
		return http.StatusUnprocessableEntity, refusal{Code: "unsupported_kind"}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.jobs, func(j *job) bool { return j.JobID == o.JobID }); i >= 0 {
		return http.StatusAccepted, jobState{o.JobID, s.jobs[i].state("running"), new(false)}
	} else if s.busy() {
		return http.StatusConflict, refusal{Code: "busy"}
	}
	ctx, stop := context.WithCancel(s.life)
	j := &job{order: o, stop: stop, changed: make(chan struct{})}
	s.jobs = append(s.jobs[max(0, len(s.jobs)-keptJobs+1):], j)
	s.working.Go(func() {
		defer stop()
		s.work(ctx, j)
	})
	return http.StatusAccepted, jobState{o.JobID, "running", new(true)}
}

func (s *server) allJobs() []*job {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.jobs)
}

func (s *server) aboutJob(serve func(*job, http.ResponseWriter, *http.Request) (int, any)) handler {
	return func(w http.ResponseWriter, r *http.Request) (int, any) {
		for _, j := range s.allJobs() {
			if j.JobID == r.PathValue("id") {
				return serve(j, w, r)
			}
		}
		return http.StatusNotFound, refusal{Code: "unknown_job"}
	}
}

func stream(j *job, w http.ResponseWriter, r *http.Request) (int, any) {
	w.Header().Set("Content-Type", "text/event-stream")
	for sent := 0; ; {
		frames, over, changed := j.since(sent)
		for _, f := range frames {
			_, _ = w.Write(sse.Append(nil, sse.Event{Name: "frame", Data: f}))
		}
		sent += len(frames)
		if http.NewResponseController(w).Flush() != nil || over {
			return 0, nil
		}
		select {
		case <-changed:
		case <-r.Context().Done():
			return 0, nil
		}
	}
}

func cancel(j *job, _ http.ResponseWriter, r *http.Request) (int, any) {
	var body struct {
		Reason string `json:"reason"`
	}
	if r.ContentLength != 0 && !read(r, &body) {
		return http.StatusBadRequest, refusal{Code: "invalid_body"}
	}
	state := j.state("cancelling")
	j.stop()
	return http.StatusAccepted, jobState{JobID: j.JobID, State: state}
}
