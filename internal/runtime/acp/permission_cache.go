package acp

import (
	"context"

	sdk "github.com/coder/acp-go-sdk"

	"reins/internal/core/run"
)

// permissionKey is the part of an intent that a request for permission shares with the
// call to the client which then does it.
type permissionKey struct {
	action        run.Action
	path, command string
}

func permissionKeyOf(i run.Intent) permissionKey { return permissionKey{i.Action, i.Path, i.Command} }

// permission is the latest answer about a deed. A permission serves once, while its
// tool call is under way. A denial holds for the turn.
type permission struct {
	call   sdk.ToolCallId
	denial error
}

func (t *turn) remember(call sdk.ToolCallId, intents []run.Intent, denial error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, i := range intents {
		t.permissions[permissionKeyOf(i)] = permission{call, denial}
	}
}

// authorize is Permit for a call to the client. What was just answered is not put to
// a person twice, but policy can still deny it.
func (t *turn) authorize(ctx context.Context, i run.Intent) error {
	t.mu.Lock()
	r, answered := t.permissions[permissionKeyOf(i)]
	if r.denial == nil {
		delete(t.permissions, permissionKeyOf(i))
	}
	t.mu.Unlock()
	if r.denial != nil {
		return r.denial
	} else if answered {
		if effect, _, err := t.task.Guard.Judge(ctx, i); err != nil || effect != run.Deny {
			return err
		}
	}
	return t.task.Guard.Permit(ctx, run.NewID(), i)
}
