package job

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"reins/internal/base/pattern"
	"reins/internal/core/run"
	"reins/internal/wire/bridgeapi"
	"reins/internal/wire/jobframe"
)

const (
	callTimeout      = 10 * time.Second
	maxResponseBytes = 1 << 20
)

// httpClient follows no redirects and uses no proxy, so an agent cannot send its requests to
// another host.
var httpClient = &http.Client{
	Transport:     &http.Transport{DisableKeepAlives: true, MaxResponseHeaderBytes: 64 << 10},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// client calls one agent's HTTP API.
type client struct {
	base, token string
}

// apiError is an agent's response to a request that it did not accept.
type apiError struct {
	status int
	Code   string `json:"error"`
	Field  string `json:"field"`
}

func (e *apiError) Error() string {
	if e.Field != "" {
		return fmt.Sprintf("%d %s, in %s", e.status, e.Code, e.Field)
	}
	return fmt.Sprintf("%d %s", e.status, e.Code)
}

// statusOf returns the HTTP status of an apiError, and 0 for nil or any other error.
func statusOf(err error) int {
	if apiErr, ok := errors.AsType[*apiError](err); ok {
		return apiErr.status
	}
	return 0
}

// An apiError's fields are kept only if they look like identifiers, so that no free text from the
// agent reaches the run's error.
var (
	errorCodePattern = pattern.New(`[a-z][a-z0-9_]*`, 1, 40)
	fieldNamePattern = pattern.New(`[A-Za-z][A-Za-z0-9_.]*`, 1, 40)
)

func (c client) open(ctx context.Context, method, path string, body any) (io.ReadCloser, error) {
	var payload []byte
	if body != nil {
		payload = run.JSON(body)
	}
	req, err := http.NewRequestWithContext(ctx, method, strings.TrimRight(c.base, "/")+"/local/v1"+path, bytes.NewReader(payload))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+c.token)
	req.Header.Set("Content-Type", "application/json")
	resp, err := httpClient.Do(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode/100 == 2 {
		return resp.Body, nil
	}
	defer func() { _ = resp.Body.Close() }()
	e := &apiError{status: resp.StatusCode}
	_ = json.NewDecoder(io.LimitReader(resp.Body, maxResponseBytes)).Decode(e)
	e.Code = cmp.Or(errorCodePattern.Filter(e.Code), "refused")
	e.Field = fieldNamePattern.Filter(e.Field)
	return nil, e
}

func (c client) call(ctx context.Context, method, path string, body, into any) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	answer, err := c.open(ctx, method, path, body)
	if err != nil {
		return err
	}
	defer func() { _ = answer.Close() }()
	data, err := io.ReadAll(io.LimitReader(answer, maxResponseBytes))
	if err == nil && into != nil && run.Decode(data, into) != nil {
		return &apiError{status: http.StatusBadGateway, Code: "unreadable_answer"}
	}
	return err
}

func (c client) healthy(ctx context.Context) bool {
	var health struct{ Status string }
	return c.call(ctx, http.MethodGet, "/health", nil, &health) == nil && health.Status == "up"
}

func (c client) submit(ctx context.Context, body jobframe.Request) error {
	return c.call(ctx, http.MethodPost, "/jobs", body, nil)
}

func (c client) finished(ctx context.Context, id string) bool {
	var status struct{ State string }
	return c.call(ctx, http.MethodGet, "/jobs/"+id, nil, &status) == nil && status.State == "finished"
}

func (c client) frames(ctx context.Context, id string) (io.ReadCloser, error) {
	return c.open(ctx, http.MethodGet, "/jobs/"+id+"/events", nil)
}

func (c client) cancel(ctx context.Context, id, reason string) error {
	return c.call(ctx, http.MethodPost, "/jobs/"+id+"/cancel", jobframe.Cancel{Reason: reason}, nil)
}

// approvalRequest is an agent's request for approval.
type approvalRequest struct {
	bridgeapi.Claim
	ID        string          `json:"approvalId"`
	JobID     string          `json:"jobId"`
	Summary   string          `json:"summary"`
	ExpiresAt json.RawMessage `json:"expiresAt"`
}

func (c client) approvals(ctx context.Context, jobID string) ([]approvalRequest, error) {
	var list struct{ Approvals []approvalRequest }
	err := c.call(ctx, http.MethodGet, "/approvals?jobId="+jobID, nil, &list)
	return list.Approvals, err
}

func (c client) approval(ctx context.Context, id string) (request approvalRequest, err error) {
	err = c.call(ctx, http.MethodGet, "/approvals/"+url.PathEscape(id), nil, &request)
	return request, err
}

func (c client) decide(ctx context.Context, id string, decision jobframe.Decision) error {
	return c.call(ctx, http.MethodPost, "/approvals/"+url.PathEscape(id), decision, nil)
}
