package forge

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"reins/internal/base/retry"
	"reins/internal/core/run"
)

// apiError is a response from a forge with a status other than 2xx.
type apiError struct {
	forge, message string
	status         int
	retryAfter     time.Duration
	branchUnseen   bool // the forge says that the source branch does not exist
}

func (f *Forge) newAPIError(resp *http.Response, body gjson.Result) *apiError {
	message := strings.Join(strings.Fields(body.Get("message").String()+" "+body.Get("errors").Raw+body.Get("error").Str), " ")
	return &apiError{
		forge:        f.name,
		message:      run.Clip(message, 300),
		status:       resp.StatusCode,
		retryAfter:   requestedWait(resp, message),
		branchUnseen: f.lacksHead(body),
	}
}

// requestedWait returns the wait that an error asks for, or 0. GitHub may report a rate limit as a
// 403 with no Retry-After, and may ban a client that does not wait as its documentation says.
func requestedWait(resp *http.Response, message string) time.Duration {
	wait := retry.After(resp.Header)
	if wait > 0 || resp.StatusCode != http.StatusForbidden && resp.StatusCode != http.StatusTooManyRequests {
		return wait
	}
	reset, err := strconv.ParseInt(resp.Header.Get("X-Ratelimit-Reset"), 10, 64)
	if err == nil && resp.Header.Get("X-Ratelimit-Remaining") == "0" {
		return max(time.Until(time.Unix(reset, 0)), time.Second) // the two clocks may differ
	}
	if strings.Contains(message, "secondary rate limit") {
		return time.Minute
	}
	return 0
}

func (e *apiError) Error() string {
	text := fmt.Sprintf("%s answered %d: %s", e.forge, e.status, e.message)
	switch {
	case e.retryAfter > 0:
		text += fmt.Sprintf(" (ask again in %v)", e.retryAfter.Round(time.Second))
	case e.status == http.StatusUnauthorized, e.status == http.StatusForbidden, e.status == http.StatusNotFound:
		text += fmt.Sprintf(" (check the agent's repo, and what forges.%s.token may do)", e.forge)
	}
	return text
}

func (e *apiError) retryable() bool {
	if e.retryAfter > 0 {
		return e.retryAfter <= maxWait
	}
	return e.status >= 500 || e.status == http.StatusTooManyRequests || e.branchUnseen || strings.Contains(e.message, "already exists")
}
