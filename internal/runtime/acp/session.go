package acp

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"reins/internal/core/run"
	"reins/internal/host/supervisor"
	"reins/internal/host/workspace"
)

// maxRecapBytes bounds how much of a conversation a new session is told.
const maxRecapBytes = 64 << 10

// sessionRef is stored with each reply, and names the agent's own session.
type sessionRef struct {
	Session sdk.SessionId `json:"acp_session"`
}

// openSession returns the agent's session for a run's. One that this process does not
// have is loaded, if the agent has kept it. Otherwise there is a new one, and a
// preface for its first prompt: the instructions, and the conversation so far.
func (p *process) openSession(ctx context.Context, task run.Task, dir string) (id sdk.SessionId, preface string, err error) {
	id = p.sessions[task.Run.SessionID]
	if id != "" {
		return id, "", nil
	}
	history, err := task.History(ctx)
	if err != nil {
		return "", "", err
	}
	ctx, cancel := supervisor.WithStartTimeout(ctx, task.Agent)
	defer cancel()
	id = lastSession(history)
	if id == "" || !p.capabilities.LoadSession || p.load(ctx, id, dir) != nil {
		created, err := p.conn.NewSession(ctx, sdk.NewSessionRequest{Cwd: dir, McpServers: []sdk.McpServer{}})
		if err != nil {
			return "", "", p.runError(ctx, err)
		}
		id, preface = created.SessionId, task.Agent.Instructions+recap(history, task.Run.ID)
	}
	p.sessions[task.Run.SessionID] = id
	return id, preface, nil
}

// load has the agent take a session up again. It repeats it as updates, which no turn takes.
func (p *process) load(ctx context.Context, id sdk.SessionId, dir string) error {
	_, err := p.conn.LoadSession(ctx, sdk.LoadSessionRequest{SessionId: id, Cwd: dir, McpServers: []sdk.McpServer{}})
	return err
}

func lastSession(history []run.Message) sdk.SessionId {
	for _, m := range slices.Backward(history) {
		var ref sessionRef
		if len(m.Blocks) > 0 && json.Unmarshal(m.Blocks[0].Opaque, &ref) == nil && ref.Session != "" {
			return ref.Session
		}
	}
	return ""
}

// recap writes out the latest of what was said before a run, in whole messages.
func recap(history []run.Message, runID string) string {
	var lines []string
	room := maxRecapBytes
	for _, m := range slices.Backward(history) {
		if text := m.Text(); m.RunID != runID && text != "" {
			text = workspace.Excerpt(text, maxRecapBytes/4)
			room -= len(text)
			if room < 0 {
				break
			}
			lines = append(lines, string(m.Role)+": "+text)
		}
	}
	if len(lines) == 0 {
		return ""
	}
	slices.Reverse(lines)
	return "\n\nThis conversation has been going on. What was said so far:\n\n" + strings.Join(lines, "\n\n")
}
