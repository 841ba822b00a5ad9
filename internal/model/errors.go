package model

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"reins/internal/base/pattern"
	"reins/internal/base/retry"
	"reins/internal/core/run"
)

// attemptError says why one request to a provider failed.
type attemptError struct {
	// local is set if Reins itself could not write the request. No retry or fallback would help.
	local error

	kind    errorKind
	status  int    // the HTTP status, or 0 if the server sent no error status
	message string // completes the sentence "model x …"
	body    string // the server's whole response, in lower case
	wait    time.Duration
	window  int // the real context size, if the server's error states it
}

type errorKind int

const (
	retryable   errorKind = iota // may work if tried again
	rateLimited                  // retryable, and all callers of this model should wait
	unavailable                  // no request to this model will work: wrong key, no credit or unknown name
	rejected                     // no model is likely to take this request
	overflow                     // the request is larger than the context
)

func (e *attemptError) Error() string { return e.message }

func (e *attemptError) mentions(words ...string) bool {
	return slices.ContainsFunc(words, func(w string) bool { return strings.Contains(e.body, w) })
}

var statedWindow = pattern.Lazy(`(?:context length (?:is|of)(?: only)? |"n_ctx": ?|tokens > |tokens allowed \()(\d+)`)

// classifyError interprets a server's error: a response with an error status, or an error event in
// a stream, for which status is 0.
func classifyError(status int, header http.Header, body string) *attemptError {
	doc := gjson.Parse(body)
	if doc.IsArray() { // Gemini
		doc = doc.Get("0")
	}
	response := cmp.Or(doc.Get("error.message").Str, doc.Get("error").Str, doc.Get("message").Str, doc.Get("detail").Str, body)
	e := &attemptError{status: status, body: strings.ToLower(body + " " + response), wait: min(retry.After(header), time.Hour)}
	e.message = "reported an error: " + excerpt(response)
	if status != 0 {
		e.message = "answered " + strconv.Itoa(status) + ": " + excerpt(response)
	} else if e.mentions("rate_limit") {
		status = http.StatusTooManyRequests
	} else if e.mentions("invalid_request_error") {
		status = http.StatusBadRequest
	} else {
		status = int(cmp.Or(doc.Get("error.code").Int(), doc.Get("code").Int()))
	}

	switch {
	case e.mentions("insufficient_quota", "credit balance", "credit_balance", "spend_limit", "usage limits", "api key not valid"):
		e.kind = unavailable
	case status == http.StatusTooManyRequests:
		e.kind = rateLimited
	case status == http.StatusRequestEntityTooLarge, e.mentions("context_length_exceeded", "context length", "context window", "context size",
		"context limit", "exceed_context_size", "prompt is too long", "maximum number of tokens allowed", "maximum model length"):
		e.kind = overflow
		if m := statedWindow().FindStringSubmatch(e.body); m != nil {
			e.window, _ = strconv.Atoi(m[1])
		}
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		e.kind = unavailable
		e.message += " (check the provider's api_key)"
	case status == http.StatusNotFound, status/100 == 3:
		e.kind = unavailable
		e.message += " (check the provider's base_url and the model's name, which REINS_MODEL sets where there is no config)"
	case status == http.StatusPaymentRequired:
		e.kind = unavailable
	case status/100 == 4 && status != http.StatusRequestTimeout && status != http.StatusConflict,
		e.mentions("--jinja", "image input is not supported"): // llama.cpp gives these a 500
		e.kind = rejected
	}
	return e
}

// excerpt shortens a server's message to one line for display.
func excerpt(s string) string { return cmp.Or(run.OneLine(s, 400), "(nothing more)") }
