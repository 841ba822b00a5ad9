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

// maxRecapBytes limits how much of the earlier conversation is given to a new ACP session.
const maxRecapBytes = 64 << 10

// sessionRef is stored with each reply, so that a later process can load the same ACP session.
type sessionRef struct {
	Session sdk.SessionId `json:"acp_session"`
}

// openSession returns the ACP session for a run's session. If this process does not have one, it
// tries to load the session that the last reply names. Failing that, it creates a session, and
// returns a preface for the first prompt: the agent's instructions and the conversation so far.
func (p *process) openSession(ctx context.Context, task run.Task, dir string) (id sdk.SessionId, preface string, err error) {
	history, err := task.History(ctx)
	if err != nil {
		return "", "", err
	}
	preface = notices(history, task.Run.ID)
	id = p.sessions[task.Run.SessionID]
	if id != "" {
		return id, preface, nil
	}
	ctx, cancel := supervisor.WithStartTimeout(ctx, task.Agent)
	defer cancel()
	id = lastSession(history)
	if id == "" || !p.capabilities.LoadSession || p.load(ctx, id, dir) != nil {
		created, err := p.conn.NewSession(ctx, sdk.NewSessionRequest{Cwd: dir, McpServers: []sdk.McpServer{}})
		if err != nil {
			return "", "", p.runError(ctx, err)
		}
		id = created.SessionId
		preface = task.Agent.Instructions + recap(history, task.Run.ID)
	}
	p.sessions[task.Run.SessionID] = id
	return id, preface, nil
}

// load asks the agent to resume a session. The agent replays the session as updates, which are
// ignored because no turn has begun.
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

// notices returns what Reins added to the transcript since the last run, which the agent's own session
// lacks.
func notices(history []run.Message, runID string) (text string) {
	for _, m := range slices.Backward(history) {
		if m.Notice {
			text = m.Text() + "\n\n" + text
		} else if m.RunID != runID {
			break
		}
	}
	return text
}

// recap formats the most recent messages from before a run, up to maxRecapBytes.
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
