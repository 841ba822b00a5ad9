package models

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"reins/client"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

func TestRunIsAnsweredAndChargedAsTheServerCounts(t *testing.T) {
	forEachProvider(t, answers, func(t *testing.T, p provider, s *server) {
		url, responses := s.record()
		g := reinstest.New(t, p.config(url, "")).Start()
		var usage client.Usage
		for range 2 { // the server has most of the second prompt in its cache
			r := g.Run(client.RunRequest{Message: "hello", SessionKey: "chat"})
			wantAnswer(t, r)
			expect.Equal(t, "the run's output tokens", r.Usage.OutputTokens, answerTokens)
			usage.InputTokens += promptTokens(r)
			usage.OutputTokens += r.Usage.OutputTokens
		}
		input, output := reportedTokens(responses)
		expect.Equal(t, "input tokens", usage.InputTokens, input)
		expect.Equal(t, "output tokens", usage.OutputTokens, output)
	})
}

func TestToolIsCalledAndItsResultIsSentBack(t *testing.T) {
	forEachProvider(t, callsTool, func(t *testing.T, p provider, s *server) {
		g := reinstest.New(t, p.config(s.url, "")+"agents: {main: {workspace: ./work}}").Start()
		expect.OK(t, os.WriteFile(filepath.Join(g.Workspace, "invoice.txt"), nil, 0o600))
		r := g.Run(client.RunRequest{Message: "which files are there"})
		wantAnswer(t, r)
		expect.Contains(t, eventsOf(g, r), "list_files", "invoice.txt")
	})
}

// Reins estimates three bytes a token, so it sends these prompts, and the server finds them too long.
func TestPromptOverTheContextIsNeverCutInSilence(t *testing.T) {
	forEachProvider(t, answers, func(t *testing.T, p provider, s *server) {
		g := reinstest.New(t, p.config(s.url, p.modelSettings)).Start()

		t.Run("one message", func(t *testing.T) {
			r := g.Run(client.RunRequest{Message: textOf(p.context + 1)})
			if r.Error == nil {
				t.Fatalf("the run succeeded on %d tokens", promptTokens(r))
			}
			expect.Equal(t, "the error's code", r.Error.Code, "context_overflow")
		})

		t.Run("a session", func(t *testing.T) {
			const turns = 4
			for range turns {
				r := g.Run(client.RunRequest{Message: textOf(p.context / turns), SessionKey: "long"})
				wantAnswer(t, r)
				if strings.Contains(eventsOf(g, r), "earlier messages to make room") {
					return
				}
			}
			t.Error("the session outgrew the context, and was not summarised")
		})
	})
}

// Unless it is told a size, Ollama cuts a prompt to 4,096 tokens on a machine with little video memory.
func TestOllamaIsGivenTheContextThatReinsAssumes(t *testing.T) {
	const tokens = 12000
	for _, c := range []struct {
		name, modelSettings string
		fromEnvironment     bool
		context             int64
	}{
		{"OLLAMA_HOST", "", true, 32768},
		{"config", "", false, 32768},
		{"context_tokens", "context_tokens: 24576", false, 24576},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := startOllama(t, answers)
			g := reinstest.New(t, ollama.config(s.url, c.modelSettings))
			if c.fromEnvironment {
				g = reinstest.New(t, "")
				g.Env = append(g.Env, "OLLAMA_HOST="+strings.TrimPrefix(s.url, "http://"))
			}
			g.Start()
			// The short message measures the rest of the prompt.
			short := g.Run(client.RunRequest{Message: textOf(1)})
			long := g.Run(client.RunRequest{Message: textOf(1 + tokens)})
			wantAnswer(t, short)
			wantAnswer(t, long)
			expect.Equal(t, "the added tokens that arrived", promptTokens(long)-promptTokens(short), tokens)
			expect.Equal(t, "Ollama's context", s.call(http.MethodGet, "/api/ps", "").Get("models.0.context_length").Int(), c.context)
		})
	}
}

func TestModelWithoutToolsRunsWithAWarning(t *testing.T) {
	forEachProvider(t, hasNoTools, func(t *testing.T, p provider, s *server) {
		g := reinstest.New(t, p.config(s.url, "")).Start()
		r := g.Run(client.RunRequest{Message: "hello"})
		wantAnswer(t, r)
		expect.Contains(t, eventsOf(g, r), "takes no tools")
	})
}
