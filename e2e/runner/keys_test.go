package runner

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"reins/client"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

// newPairWithSentKeys starts a gateway with a model at an https address, and makes a runner that has none.
func newPairWithSentKeys(t *testing.T, script modeltest.Script, yaml string) (*gateway, *machine) {
	t.Helper()
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux takes its roots from SSL_CERT_FILE")
	}
	handler := modeltest.Handler(script)
	model := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		expect.Equal(t, "the key", r.Header.Get("X-Api-Key"), reinstest.ProviderKey)
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(model.Close)
	g := newGateway(t, reinstest.ModelConfig("anthropic", model.URL)+yaml)
	_, err := g.Client.CreateAgent(t.Context(), client.Agent{ID: "rover", Runner: "box", Model: "test"})
	expect.OK(t, err)
	m := g.add("box", "share: full\nagents:\n  rover: {"+workspaceKeys()+"}")
	roots := filepath.Join(m.Dir, "roots.pem")
	expect.OK(t, os.WriteFile(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: model.Certificate().Raw}), 0o600))
	m.Env = append(m.Env, "SSL_CERT_FILE="+roots) // only the runner trusts the model's certificate
	return g, m
}

func TestASentKeyIsUsedAndNeverWritten(t *testing.T) {
	g, m := newPairWithSentKeys(t, modeltest.Say("the key is "+reinstest.ProviderKey), "")
	m.start()
	r := g.waitForEnd(g.submit("rover", "hello"))
	expect.Contains(t, outcome(r), "succeeded: the key is [REDACTED")
	expect.Equal(t, "priced", r.Usage.CostUSD > 0, true)
	m.kill()
	expect.Lacks(t, onDisk(t, m.Dir)+m.log.String(), reinstest.ProviderKey)
	m.start()
	expect.Equal(t, "after a restart", g.waitForEnd(g.submit("rover", "hello")).State, client.Succeeded)
}

// loopingModel keeps its agent calling the model.
func loopingModel(calls *atomic.Int64) modeltest.Script {
	return func(modeltest.Request) modeltest.Turn {
		return modeltest.Turn{Calls: []modeltest.Call{{Name: "write_file", Input: fmt.Sprintf(`{"path":"n","content":"%d"}`, calls.Add(1))}}}
	}
}

func TestASentKeyEndsInTheMiddleOfARun(t *testing.T) {
	for _, by := range []string{"expiry", "revocation"} {
		t.Run(by, func(t *testing.T) {
			var calls atomic.Int64
			g, m := newPairWithSentKeys(t, loopingModel(&calls), map[string]string{"expiry": "runners: {key_lifetime: 1500ms}"}[by])
			_, err := g.Client.UpdateAgent(t.Context(), "rover", json.RawMessage(`{"budget":{"turns":1000000,"tokens":1000000000}}`))
			expect.OK(t, err)
			p := m.useProxy(nil)
			m.start()
			id := g.submit("rover", "go on")
			reinstest.Until(t, "the model is called", func() bool { return calls.Load() > 0 })
			if by == "expiry" {
				p.set(cut)
			} else {
				_, err = g.Client.UpdateAgent(t.Context(), "rover", json.RawMessage(`{"runner":"elsewhere"}`))
				expect.OK(t, err)
			}
			m.waitForRecord(id, "failed")
			p.set(nil)
			expect.Contains(t, outcome(g.waitForEnd(id)), "failed", "key")
		})
	}
}

func TestARunnerWithNoKeyIsToldWhy(t *testing.T) {
	for more, want := range map[string]string{"": "not at an https:// address", "runners: {send_keys: false}": "runners.send_keys is off"} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			model := modeltest.New(t, modeltest.Say("hello"))
			g := newGateway(t, reinstest.ModelConfig("anthropic", model.URL)+"agents: {main: {runner: box, model: test}}\n"+more)
			m := g.add("box", "agents: {main: {}}")
			m.useProxy(func(_ bool, message []byte) [][]byte {
				expect.Equal(t, "a key is sent", strings.Contains(string(message), reinstest.ProviderKey), false)
				return [][]byte{message}
			})
			m.start()
			expect.Contains(t, outcome(g.run("hello")), "agent_unavailable", want, "Put providers and models in the runner's config")
		})
	}
}
