package acp

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strings"

	sdk "github.com/coder/acp-go-sdk"
	"github.com/tidwall/gjson"
	"mvdan.cc/sh/v3/syntax"

	"reins/internal/run"
)

// actions says what policy takes each kind of call for. Any other is CALL_TOOL.
var actions = map[sdk.ToolKind]run.Action{
	sdk.ToolKindRead: run.ActionReadFile, sdk.ToolKindSearch: run.ActionReadFile,
	sdk.ToolKindEdit: run.ActionApplyPatch, sdk.ToolKindDelete: run.ActionApplyPatch, sdk.ToolKindMove: run.ActionApplyPatch,
	sdk.ToolKindExecute: run.ActionRunShell, sdk.ToolKindFetch: run.ActionFetchURL,
}

// grant is the part of an intent that a permission and the call after it share.
type grant struct {
	action        run.Action
	path, command string
}

func grantOf(i run.Intent) grant { return grant{i.Action, i.Path, i.Command} }

// RequestPermission implements sdk.Client. It never picks "always", after which
// the agent would stop asking.
func (p *process) RequestPermission(ctx context.Context, req sdk.RequestPermissionRequest) (sdk.RequestPermissionResponse, error) {
	return during(ctx, p, req.SessionId, func(t *turn, ctx context.Context) (answer sdk.RequestPermissionResponse, _ error) {
		var wanted []sdk.PermissionOptionKind
		switch err := t.permit(ctx, req.ToolCall); {
		case err == nil:
			wanted = []sdk.PermissionOptionKind{sdk.PermissionOptionKindAllowOnce}
		case run.CodeOf(err) == run.CodeDenied:
			wanted = []sdk.PermissionOptionKind{sdk.PermissionOptionKindRejectOnce, sdk.PermissionOptionKindRejectAlways}
		}
		answer.Outcome = sdk.NewRequestPermissionOutcomeCancelled()
		for _, kind := range wanted {
			if i := slices.IndexFunc(req.Options, func(o sdk.PermissionOption) bool { return o.Kind == kind }); i >= 0 {
				answer.Outcome = sdk.NewRequestPermissionOutcomeSelected(req.Options[i].OptionId)
				break
			}
		}
		return answer, nil
	})
}

// permit puts a call to the guard as one question, after policy has seen each file of it.
func (t *turn) permit(ctx context.Context, u sdk.ToolCallUpdate) error {
	t.mu.Lock()
	call := t.merge(u, true)
	if t.questions++; t.questions > maxQuestions {
		t.fail(run.Errorf(run.CodeLoop, "the agent asked for permission over %d times", maxQuestions))
	}
	t.mu.Unlock()
	intents, err := t.intents(ctx, call)
	if err != nil {
		return err
	}
	question := intents[0]
	for _, i := range intents {
		if len(intents) == 1 {
			break
		}
		switch effect, reason, err := t.task.Guard.Judge(ctx, i); {
		case err != nil:
			return err
		case effect == run.Deny:
			return run.Errorf(run.CodeDenied, "policy denies this (%s)", reason)
		case effect == run.Ask:
			question = i
		}
	}
	if err := t.task.Guard.Permit(ctx, run.NewID(), question); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, i := range intents {
		t.granted[grantOf(i)]++
	}
	return nil
}

// intents reads a call as policy sees it, with one intent for each file.
func (t *turn) intents(ctx context.Context, call toolCall) (intents []run.Intent, err error) {
	input := gjson.ParseBytes(call.input)
	i := run.Intent{Action: cmp.Or(actions[call.kind], run.ActionCallTool), Tool: call.name(), Doubtful: true}
	if i.Summary, err = t.task.Guard.Screen(ctx, strings.TrimSpace(call.title+"\n\n"+cmp.Or(call.shown(), string(call.input)))); err != nil {
		return nil, err
	}
	switch i.Action {
	case run.ActionRunShell:
		if i.Command = commandOf(input.Get("command")); i.Command != "" {
			i.Summary, err = t.task.Guard.Screen(ctx, i.Command)
		}
	case run.ActionFetchURL:
		if u, err := url.Parse(input.Get("url").Str); err == nil {
			i.Host = u.Hostname()
		}
	case run.ActionReadFile, run.ActionApplyPatch:
		for _, name := range call.paths() {
			path, err := t.places.Of(t.task.Agent).Resolve(name)
			if err != nil {
				return nil, run.Errorf(run.CodeDenied, "%v", err)
			}
			i.Path = string(path)
			intents = append(intents, i)
		}
	}
	if len(intents) == 0 {
		intents = []run.Intent{i}
	}
	return intents, err
}

func (c *toolCall) paths() []string {
	var paths []string
	for _, l := range c.locations {
		paths = append(paths, l.Path)
	}
	for _, part := range c.content {
		if part.Diff != nil {
			paths = append(paths, part.Diff.Path)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// commandOf reads a command that is a shell line, or a program with its arguments.
func commandOf(v gjson.Result) string {
	if !v.IsArray() {
		return v.Str
	}
	var argv []string
	for _, arg := range v.Array() {
		argv = append(argv, arg.String())
	}
	return lineOf(argv)
}

// lineOf writes arguments as a shell line. Of a shell with a line, it is that line.
func lineOf(argv []string) string {
	if len(argv) == 3 && slices.Contains([]string{"-c", "-lc"}, argv[1]) && slices.Contains([]string{"sh", "bash"}, strings.TrimPrefix(strings.TrimPrefix(argv[0], "/usr"), "/bin/")) {
		return argv[2]
	}
	words := make([]string, len(argv))
	for i, arg := range argv {
		if words[i], _ = syntax.Quote(arg, syntax.LangPOSIX); words[i] == "" {
			words[i] = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

// allow is Permit for a call to the client. What was just permitted is not put to
// a person twice, but policy can still deny it.
func (t *turn) allow(ctx context.Context, i run.Intent) error {
	t.mu.Lock()
	granted := t.granted[grantOf(i)] > 0
	if granted {
		t.granted[grantOf(i)]--
	}
	t.mu.Unlock()
	if granted {
		if effect, _, err := t.task.Guard.Judge(ctx, i); err != nil || effect != run.Deny {
			return err
		}
	}
	return t.task.Guard.Permit(ctx, run.NewID(), i)
}
