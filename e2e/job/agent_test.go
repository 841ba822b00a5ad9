package job

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
)

// agent is a fake job agent. The test receives each job from taken, and emits its frames.
type agent struct {
	token string
	mux   *http.ServeMux
	taken chan *job
	// cancels and decisions receive the body of each cancel request and each approval decision.
	cancels, decisions chan gjson.Result

	mu        sync.Mutex
	job       *job // the latest
	approvals map[string]string
	overrides map[string]http.HandlerFunc // by route
}

// job is one job, and the frames that it has so far.
type job struct {
	*agent
	body    gjson.Result
	id, key string
	frames  []string
	done    bool
	breaks  int
	changed chan struct{}
}

const (
	postJob      = "POST /local/v1/jobs"
	getEvents    = "GET /local/v1/jobs/{id}/events"
	getApprovals = "GET /local/v1/approvals"
	getApproval  = "GET /local/v1/approvals/{id}"
	postApproval = "POST /local/v1/approvals/{id}"
)

func newAgent(token string) *agent {
	a := &agent{
		token: token, mux: http.NewServeMux(), taken: make(chan *job, 16), cancels: make(chan gjson.Result, 16), decisions: make(chan gjson.Result, 16),
		approvals: map[string]string{}, overrides: map[string]http.HandlerFunc{},
	}
	handle := func(route string, answer func(id string, body gjson.Result) (int, string)) {
		a.mux.HandleFunc(route, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			a.mu.Lock()
			defer a.mu.Unlock()
			reply(answer(r.PathValue("id"), gjson.ParseBytes(body)))(w, r)
		})
	}
	handle("GET /local/v1/health", func(string, gjson.Result) (int, string) { return 200, `{"status":"up","mode":"local"}` })
	handle(postJob, a.take)
	handle("GET /local/v1/jobs/{id}", func(string, gjson.Result) (int, string) {
		return 200, map[bool]string{false: `{"state":"running"}`, true: `{"state":"finished"}`}[a.job.done]
	})
	handle("POST /local/v1/jobs/{id}/cancel", func(_ string, body gjson.Result) (int, string) {
		a.cancels <- body
		return 202, `{"state":"cancelling"}`
	})
	handle(getApprovals, func(string, gjson.Result) (int, string) {
		var list []string
		for _, approval := range a.approvals {
			list = append(list, gjson.Get(approval, "{approvalId,jobId,actionType,toolName,requestHash}").Raw)
		}
		return 200, `{"approvals":[` + strings.Join(list, ",") + `]}`
	})
	handle(getApproval, func(id string, _ gjson.Result) (int, string) {
		if a.approvals[id] == "" {
			return 404, `{"error":"unknown_approval"}`
		}
		return 200, a.approvals[id]
	})
	handle(postApproval, func(id string, body gjson.Result) (int, string) {
		delete(a.approvals, id)
		a.decisions <- body
		return 200, `{}`
	})
	a.mux.HandleFunc(getEvents, a.stream)
	return a
}

func reply(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func (a *agent) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, route := a.mux.Handler(r)
	a.mu.Lock()
	override := a.overrides[route]
	a.mu.Unlock()
	switch {
	case !strings.HasSuffix(route, "/health") && r.Header.Get("Authorization") != "Bearer "+a.token:
		reply(401, `{"error":"unauthorized"}`)(w, r)
	case override != nil:
		override(w, r)
	default:
		a.mux.ServeHTTP(w, r)
	}
}

// override replaces a route, or with nil restores it.
func (a *agent) override(route string, h http.HandlerFunc) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.overrides[route] = h
}

func (a *agent) take(_ string, body gjson.Result) (int, string) {
	for name := range body.Map() {
		if !slices.Contains(strings.Fields("jobId tenantId workspaceId kind repoRef policy budget llm options incidentId request workspacePath"), name) {
			return 400, `{"error":"invalid_body"}`
		}
	}
	switch id := body.Get("jobId").Str; {
	case a.job != nil && a.job.id == id:
		return 202, `{"created":false}`
	case a.job != nil && !a.job.done:
		return 409, `{"error":"busy"}`
	default:
		a.job = &job{agent: a, body: body, id: id, key: body.Get("llm.key").Str, changed: make(chan struct{})}
		a.taken <- a.job
		return 202, `{"created":true}`
	}
}

func (a *agent) stream(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	j := a.job
	a.mu.Unlock()
	if j == nil || j.id != r.PathValue("id") {
		reply(404, `{"error":"unknown_job"}`)(w, r)
		return
	}
	for sent := 0; r.Context().Err() == nil; {
		a.mu.Lock()
		frames := j.frames[sent:]
		done := j.done
		changed := j.changed
		broken := j.breaks > 0
		j.breaks = max(0, j.breaks-1)
		a.mu.Unlock()
		for _, frame := range frames {
			_, _ = fmt.Fprintf(w, "event: frame\ndata: %s\n\n", frame)
			sent++
		}
		_ = http.NewResponseController(w).Flush()
		if broken {
			panic(http.ErrAbortHandler)
		} else if done {
			return
		}
		select {
		case <-changed:
		case <-r.Context().Done():
		}
	}
}

func (j *job) change(do func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	do()
	close(j.changed)
	j.changed = make(chan struct{})
}

// emit appends a frame to the job's stream. fields are further members of its payload.
func (j *job) emit(kind, fields string) {
	j.change(func() {
		j.frames = append(j.frames, fmt.Sprintf(`{"seq":%d,"type":%q,"tenantId":%s,"workspaceId":%s,"payload":{"jobId":%q,%s}}`,
			len(j.frames)+1, kind, j.body.Get("tenantId").Raw, j.body.Get("workspaceId").Raw, j.id, fields))
		j.done = kind == "job.result"
	})
}

func (j *job) finish(outcome string) { j.emit("job.result", `"outcome":"`+outcome+`"`) }

const (
	hash    = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
	summary = "rm -r build # for approvers only"
)

// ask opens an approval request that claims to belong to jobID.
func (j *job) ask(id, jobID string) {
	j.change(func() {
		j.approvals[id] = fmt.Sprintf(`{"approvalId":%q,"jobId":%q,"actionType":"RUN_SHELL_FREEFORM","toolName":"run_command","requestHash":%q,"summary":%q}`,
			id, jobID, hash, summary)
	})
}
