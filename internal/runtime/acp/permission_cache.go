package acp

import (
	"context"

	sdk "github.com/coder/acp-go-sdk"

	"reins/internal/core/run"
)

// permissionKey identifies an action. It matches a permission request to the later fs or terminal
// request that performs the action.
type permissionKey struct {
	action        run.Action
	path, command string
}

func permissionKeyOf(i run.Intent) permissionKey { return permissionKey{i.Action, i.Path, i.Command} }

// permission is the latest decision on an action. A grant can be used once, while its tool call is
// in progress. A denial lasts for the rest of the turn.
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

// authorize asks the guard about an fs or terminal request. If the action has just been granted,
// nobody is asked again, but policy can still deny it.
func (t *turn) authorize(ctx context.Context, i run.Intent) error {
	t.mu.Lock()
	earlier, answered := t.permissions[permissionKeyOf(i)]
	if earlier.denial == nil {
		delete(t.permissions, permissionKeyOf(i))
	}
	t.mu.Unlock()
	if earlier.denial != nil {
		return earlier.denial
	} else if answered {
		if effect, _, err := t.task.Guard.Evaluate(ctx, i); err != nil || effect != run.Deny {
			return err
		}
	}
	return t.task.Guard.Authorize(ctx, run.NewID(), i)
}
