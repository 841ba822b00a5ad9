// Package undo tests a run's changes and undo, on the built binary.
package undo

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"reins/client"
	"reins/internal/core/run"
	"reins/internal/host/sandbox"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

func TestMain(m *testing.M) {
	sandbox.Main()
	reinstest.Main(m)
}

const allowCommands = "policy: {default: allow}"

// workspaceKeys lets an agent start programs on this machine, in the sandbox if there is one.
func workspaceKeys() string {
	if (sandbox.Profile{Workspace: os.TempDir()}).Check() != nil {
		return "workspace: ./work, sandbox: off"
	}
	return "workspace: ./work"
}

// newModel returns a model that runs what follows "$ " in a message as a command.
func newModel(t *testing.T) *modeltest.Server {
	return modeltest.New(t, func(r modeltest.Request) modeltest.Turn {
		text := r.Last().Text()
		if i := strings.LastIndex(text, "$ "); i >= 0 && r.Last().Role == run.RoleUser && !strings.Contains(text[i:], "]") {
			return modeltest.Turn{Calls: []modeltest.Call{{Name: "run_command", Input: fmt.Sprintf(`{"command":%q}`, text[i+2:])}}}
		}
		return modeltest.Turn{Text: "done"}
	})
}

func lastRequest(model *modeltest.Server) string {
	requests := model.Requests()
	return string(requests[len(requests)-1].Body)
}

type machine struct {
	*reinstest.Gateway
	t *testing.T
}

// newMachine prepares a gateway or a runner whose workspace has the file diary.txt.
func newMachine(t *testing.T, model *modeltest.Server, yaml string) machine {
	config := fmt.Sprintf("%sagents:\n  main: {model: test, %s, %s}\n%s", reinstest.ModelConfig("anthropic", model.URL), workspaceKeys(), allowCommands, yaml)
	m := machine{reinstest.New(t, config), t}
	m.write("diary.txt", "dear reader\n")
	return m
}

func (m machine) write(name, content string) {
	expect.OK(m.t, os.WriteFile(filepath.Join(m.Workspace, name), []byte(content), 0o644))
}

func (m machine) read(name string) string {
	content, _ := os.ReadFile(filepath.Join(m.Workspace, name))
	return string(content)
}

func (m machine) ask(message string) string {
	m.t.Helper()
	r := m.Run(client.RunRequest{Message: message, SessionKey: "chat"})
	expect.Equal(m.t, "the run's state", r.State, client.Succeeded)
	return r.ID
}

// cli returns all that a command prints.
func (m machine) cli(wantExit int, args ...string) string {
	m.t.Helper()
	stdout, stderr, exit := m.CLI(args...)
	expect.Equal(m.t, "the exit status after "+stdout+stderr, exit, wantExit)
	return stdout + stderr
}

func (m machine) api(wantStatus int, method, path, body string) string {
	m.t.Helper()
	status, response := m.HTTP(method, path, body)
	expect.Equal(m.t, "the status of "+response, status, wantStatus)
	return response
}
