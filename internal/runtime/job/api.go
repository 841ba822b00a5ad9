package job

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"reins/internal/core/run"
	"reins/internal/host/forge"
	"reins/internal/wire/bridgeapi"
)

const (
	callTimeout    = 10 * time.Second
	maxAnswerBytes = 1 << 20
)

// The client follows no redirect and knows no proxy: an agent cannot send it elsewhere.
var httpClient = &http.Client{
	Transport:     &http.Transport{DisableKeepAlives: true, MaxResponseHeaderBytes: 64 << 10},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// api is the client of one agent's API.
type api struct {
	base, token string
}

// refusal is an agent's answer to a call that it did not accept.
type refusal struct {
	status int
	Code   string `json:"error"`
	Field  string `json:"field"`
}

func (r *refusal) Error() string {
	if r.Field != "" {
		return fmt.Sprintf("%d %s, in %s", r.status, r.Code, r.Field)
	}
	return fmt.Sprintf("%d %s", r.status, r.Code)
}

// statusOf returns the status of a refusal, and 0 for any other outcome.
func statusOf(err error) int {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.status
	}
	return 0
}

var (
	errorCode = regexp.MustCompile(`^[a-z][a-z0-9_]{0,39}$`)
	fieldName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_.]{0,39}$`)
)

func (a api) open(ctx context.Context, method, path string, body any) (io.ReadCloser, error) {
	var payload []byte
	if body != nil {
		payload = run.JSON(body)
	}
	req, err := http.NewRequestWithContext(ctx, method, strings.TrimRight(a.base, "/")+"/local/v1"+path, bytes.NewReader(payload))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+a.token)
	req.Header.Set("Content-Type", "application/json")
	resp, err := httpClient.Do(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode/100 == 2 {
		return resp.Body, nil
	}
	defer func() { _ = resp.Body.Close() }()
	r := &refusal{status: resp.StatusCode}
	_ = json.NewDecoder(io.LimitReader(resp.Body, maxAnswerBytes)).Decode(r)
	if !errorCode.MatchString(r.Code) {
		r.Code = "refused"
	}
	if !fieldName.MatchString(r.Field) {
		r.Field = ""
	}
	return nil, r
}

func (a api) call(ctx context.Context, method, path string, body, into any) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	answer, err := a.open(ctx, method, path, body)
	if err != nil {
		return err
	}
	defer func() { _ = answer.Close() }()
	data, err := io.ReadAll(io.LimitReader(answer, maxAnswerBytes))
	if err == nil && into != nil && run.Decode(data, into) != nil {
		return &refusal{status: http.StatusBadGateway, Code: "unreadable_answer"}
	}
	return err
}

func (a api) healthy(ctx context.Context) bool {
	var health struct{ Status string }
	return a.call(ctx, http.MethodGet, "/health", nil, &health) == nil && health.Status == "up"
}

type jobBody struct {
	JobID       string     `json:"jobId"`
	TenantID    string     `json:"tenantId"`
	WorkspaceID string     `json:"workspaceId"`
	Kind        string     `json:"kind"`
	Repo        forge.Repo `json:"repoRef"`
	LLM         struct {
		Alias string `json:"alias"`
		Key   string `json:"key"`
	} `json:"llm"`
	Options    json.RawMessage `json:"options,omitempty"`
	IncidentID string          `json:"incidentId,omitempty"`
	Request    struct {
		Text string `json:"text"`
	} `json:"request"`
	WorkspacePath string `json:"workspacePath"`
}

func (a api) submit(ctx context.Context, body jobBody) error {
	return a.call(ctx, http.MethodPost, "/jobs", body, nil)
}

func (a api) finished(ctx context.Context, id string) bool {
	var status struct{ State string }
	return a.call(ctx, http.MethodGet, "/jobs/"+id, nil, &status) == nil && status.State == "finished"
}

func (a api) frames(ctx context.Context, id string) (io.ReadCloser, error) {
	return a.open(ctx, http.MethodGet, "/jobs/"+id+"/events", nil)
}

type cancelBody struct {
	Reason string `json:"reason"`
}

func (a api) cancel(ctx context.Context, id, reason string) error {
	return a.call(ctx, http.MethodPost, "/jobs/"+id+"/cancel", cancelBody{reason}, nil)
}

// question is an agent's request for approval.
type question struct {
	bridgeapi.Claim
	ID        string          `json:"approvalId"`
	JobID     string          `json:"jobId"`
	Summary   string          `json:"summary"`
	ExpiresAt json.RawMessage `json:"expiresAt"`
}

func (a api) questions(ctx context.Context, jobID string) ([]question, error) {
	var list struct{ Approvals []question }
	err := a.call(ctx, http.MethodGet, "/approvals?jobId="+jobID, nil, &list)
	return list.Approvals, err
}

func (a api) question(ctx context.Context, id string) (q question, err error) {
	err = a.call(ctx, http.MethodGet, "/approvals/"+url.PathEscape(id), nil, &q)
	return q, err
}

type decisionBody struct {
	Decision run.ApprovalState `json:"decision"`
	By       string            `json:"decidedBy"`
}

func (a api) decide(ctx context.Context, id string, decision decisionBody) error {
	return a.call(ctx, http.MethodPost, "/approvals/"+url.PathEscape(id), decision, nil)
}
