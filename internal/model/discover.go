package model

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"reins/internal/base/pattern"

	"github.com/tidwall/gjson"
)

const (
	discoveryTimeout  = 5 * time.Second
	maxDiscoveryBytes = 4 << 20
	// maxLocalModels is the longest list of models whose first is a sensible default. A longer one
	// comes from a hosted service.
	maxLocalModels = 20
)

// discover asks the server what the settings leave open, until it has answered: which model it
// serves, and whether it is Ollama. A failure is left for the model call that follows to report.
func (m *Model) discover(ctx context.Context) {
	m.mu.Lock()
	needsName, maybeOllama := m.needsName, m.maybeOllama
	m.mu.Unlock()
	if !needsName && !maybeOllama {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, discoveryTimeout)
	defer cancel()
	needsName = needsName && !m.askName(ctx)
	maybeOllama = maybeOllama && (needsName || !m.askOllama(ctx))
	m.mu.Lock()
	defer m.mu.Unlock()
	m.needsName, m.maybeOllama = needsName, maybeOllama
}

// askName takes the first model that the server lists, unless it lists the default.
func (m *Model) askName(ctx context.Context) (answered bool) {
	doc, answered := m.ask(ctx, http.MethodGet, "/models", nil)
	var names []string
	for _, id := range doc.Get("data.#.id").Array() {
		if !strings.Contains(id.Str, "embed") {
			names = append(names, id.Str)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(names) > 0 && len(names) <= maxLocalModels && !slices.Contains(names, m.name) {
		m.setName(names[0])
	}
	return answered
}

// llamaFingerprint is llama.cpp's build number and commit.
var llamaFingerprint = pattern.Lazy(`^b\d+-\w+$`)

// askLlama finds out, once, whether a server that is llama.cpp has a template with no place for
// tools. It would then ignore them without an error.
func (m *Model) askLlama(ctx context.Context, fingerprint string) {
	m.mu.Lock()
	ask := !m.sawLlama && fingerprint != "" && llamaFingerprint().MatchString(fingerprint)
	m.sawLlama = m.sawLlama || ask
	m.mu.Unlock()
	if !ask {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, discoveryTimeout)
	defer cancel()
	if doc, _ := m.ask(ctx, http.MethodGet, "/props", nil); doc.Get("chat_template_caps.supports_tools").Type == gjson.False {
		m.learnQuirks(noTools, "")
	}
}

// ask makes a small request to the server. A server that is still loading has not answered.
func (m *Model) ask(ctx context.Context, method, path string, body []byte) (doc gjson.Result, answered bool) {
	resp, err := m.send(ctx, method, path, requestBody{encoded: body}, nil)
	if err != nil {
		return doc, false
	}
	defer func() { _ = resp.Body.Close() }()
	response, err := io.ReadAll(io.LimitReader(resp.Body, maxDiscoveryBytes))
	if err != nil || resp.StatusCode >= http.StatusInternalServerError {
		return doc, false
	}
	return gjson.ParseBytes(response), true
}

// suspectOllama makes the next call ask whether the server is Ollama.
func (m *Model) suspectOllama() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.maybeOllama = true
	m.sawOllama = true
}
