package model

import (
	"cmp"
	"net/http"
	"regexp"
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
	// window and maxOutput are the model's real limits in tokens, if the server's error states them.
	window, maxOutput int
}

type errorKind int

const (
	retryable   errorKind = iota // may work if tried again
	rateLimited                  // retryable, and all callers of this model should wait
	unavailable                  // no request to this model will work: wrong key, no credit or unknown name
	rejected                     // no model is likely to take this request
	overflow                     // the request is larger than the context, or than a minute's allowance
	wrongAPI                     // the server turned out to be Ollama, whose own API must be used
)

func (e *attemptError) Error() string { return e.message }

func (e *attemptError) mentions(words ...string) bool {
	return slices.ContainsFunc(words, func(w string) bool { return strings.Contains(e.body, w) })
}

// errorPhrases decide an error's kind where a provider's status does not. The first row that matches
// wins. A row that does not overrule a 429 has unless429 set.
var errorPhrases = []struct {
	kind      errorKind
	unless429 bool
	phrases   []string
}{
	{unavailable, false, []string{"insufficient_quota", "credit balance", "credit_balance", "spend_limit", "usage limits", "api key not valid"}},
	// Groq (413) and OpenAI (429) refuse a single request that is over the limit for a minute.
	{overflow, false, []string{"request too large for"}},
	{overflow, true, []string{
		"context_length_exceeded", "context length", "context window", "context size", "context limit", "exceed_context_size",
		"prompt is too long", "maximum number of tokens allowed", "maximum model length",
		"maximum prompt length", // xAI
		"input is too long",     // Bedrock
		"max_seq_len",           // SiliconFlow
	}},
	// Groq answers 400 when the model garbles a call, which it may not do again.
	{retryable, true, []string{"tool_use_failed", "output_parse_failed"}},
	{rejected, true, []string{
		"--jinja", "image input is not supported", // llama.cpp answers 500
		"no endpoints found that support", // OpenRouter answers 404
		"only supported in v1/responses",  // OpenAI answers 404
		"invalid_prompt",
	}},
}

var (
	statedWindow = pattern.Lazy(`(?:(?:context|prompt) length (?:is|of)(?: only)? |"n_ctx": ?|tokens > |tokens allowed \(|max_seq_len \(|\(tpm\): limit )(\d+)`)
	statedOutput = pattern.Lazy(`max_(?:completion_|output_)?tokens.{0,80}?(?:\d > |at most |less than or equal to .?|is \[1, )(\d+)`)
	// statedWait is how Gemini says when to try again.
	statedWait = pattern.Lazy(`retrydelay\\*": ?\\*"(\d+)`)
)

func (e *attemptError) stated(re *regexp.Regexp) (n int) {
	if m := re.FindStringSubmatch(e.body); m != nil && len(m[1]) < 10 {
		n, _ = strconv.Atoi(m[1])
	}
	return n
}

// classifyError interprets a server's error: a response with an error status, or an error event in
// a stream, for which status is 0.
func classifyError(status int, header http.Header, body string) *attemptError {
	doc := gjson.Parse(body)
	if doc.IsArray() { // Gemini
		doc = doc.Get("0")
	}
	response := cmp.Or(doc.Get("error.message").Str, doc.Get("error").Str, doc.Get("message").Str, doc.Get("detail").Str, body)
	e := &attemptError{status: status, body: strings.ToLower(body + " " + response)}
	e.wait = retry.After(header)
	if seconds := e.stated(statedWait()); e.wait == 0 && seconds > 0 {
		e.wait = time.Duration(seconds+1) * time.Second // the fraction of a second is not read
	}
	e.wait = min(e.wait, time.Hour)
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
	e.setKind(status)
	switch e.kind {
	case overflow:
		e.window = e.stated(statedWindow())
	case rejected:
		e.maxOutput = e.stated(statedOutput())
	}
	return e
}

func (e *attemptError) setKind(status int) {
	limited := status == http.StatusTooManyRequests
	for _, row := range errorPhrases {
		if e.mentions(row.phrases...) && (!limited || !row.unless429) {
			e.kind = row.kind
			return
		}
	}
	switch {
	case limited:
		e.kind = rateLimited
	case status == http.StatusRequestEntityTooLarge:
		e.kind = overflow
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		e.kind = unavailable
		e.message += " (check the provider's api_key)"
	case status == http.StatusNotFound, status/100 == 3:
		e.kind = unavailable
		e.message += " (check the provider's base_url and the model's name, which REINS_MODEL sets where there is no config)"
	case status == http.StatusPaymentRequired:
		e.kind = unavailable
	case status/100 == 4 && status != http.StatusRequestTimeout && status != http.StatusConflict:
		e.kind = rejected
	}
}

// excerpt shortens a server's message to one line for display.
func excerpt(s string) string { return cmp.Or(run.OneLine(s, 400), "(nothing more)") }
