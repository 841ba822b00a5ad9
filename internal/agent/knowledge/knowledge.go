// Package knowledge gives the built-in agent what its workspace holds for it:
// instructions, skills and memory, laid out as OpenClaw does.
//
// All of it is looked at before every run, so what is made of the files is kept
// for as long as none of them changes; see memo.go.
package knowledge

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"reins/internal/agent/tool"
	"reins/internal/core/audience"
	"reins/internal/core/run"
	"reins/internal/core/session"
	"reins/internal/host/workspace"
)

// maxWarnings bounds the notices that one run gets.
const maxWarnings = 10

// HistoryStore is the part of the store that a Library needs.
type HistoryStore interface {
	Recall(ctx context.Context, agent string, who []audience.Audience, visit func(sessionID string, m run.Message)) (more bool, err error)
}

// Library serves the runs of all agents.
type Library struct {
	Roots workspace.Roots
	Past  func() HistoryStore
	// Owners are the owner's ids on each channel.
	Owners map[session.Channel][]string

	pages  memo[reader, []page]
	skills memo[skillSources, []skill]
}

// Finding is what became of an instruction file, a skill or a folder of skills.
type Finding struct {
	// Path is relative to the workspace, unless it is outside. Skill is a skill's name.
	Path, Skill string
	// Problem names the file, and says why it is cut or left out. Each run is warned of it.
	Problem string
	// Unused says why a sound skill is not offered.
	Unused string
}

// Inspect reports an agent's instruction files and skills, as the owner's next run would find them.
func Inspect(places workspace.Roots, a run.Agent) []Finding {
	var found []Finding
	for _, p := range readPages(new(watch), places, a, reader{who: audience.Owner, tools: true}) {
		found = append(found, p.Finding)
	}
	for _, s := range readSkills(new(watch), places, a) {
		found = append(found, s.Finding)
	}
	return found
}

// NewLibrary makes a Library. past is called only once the store is open.
func NewLibrary(roots workspace.Roots, past func() HistoryStore, owners map[session.Channel][]string) *Library {
	l := &Library{Roots: roots, Past: past, Owners: owners}
	l.pages.kept.Size = maxMemos
	l.skills.kept.Size = maxMemos
	return l
}

// Toolset is a tool.ToolsetFunc.
func (l *Library) Toolset(ctx context.Context, task run.Task) (kit tool.Toolset, err error) {
	a := task.Agent
	r := reader{workspace: l.Roots.Of(a), who: audience.Of(task.Run), tools: !task.Run.From.NoTools}
	var parts, problems []string
	for _, p := range l.pages.get(r, func(w *watch) []page { return readPages(w, l.Roots, a, r) }) {
		if a.DLP == run.DLPBlock { // or else one file would fail every run
			if _, err := task.Guard.Screen(ctx, p.text); run.CodeOf(err) == run.CodeLeak {
				p.text, p.Problem = "", p.Path+" is left out, since it holds a credential and dlp is block: take the credential out"
			} else if err != nil {
				return kit, err
			}
		}
		parts, problems = appendSet(parts, p.text), appendSet(problems, p.Problem)
	}
	if len(parts) > 0 {
		parts = slices.Insert(parts, 0, pagesHeading)
	}
	if r.tools {
		skills := l.skills.get(shelfOf(r.workspace, a), func(w *watch) []skill { return readSkills(w, l.Roots, a) })
		for _, s := range skills {
			problems = appendSet(problems, s.Problem)
		}
		parts = appendSet(parts, listing(skills))
		if slices.ContainsFunc(skills, skill.loadable) {
			kit.Tools = append(kit.Tools, tool.Skill(finder(l.Roots, a, skills)))
		}
		if r.who != audience.Unknown {
			kit.Tools = append(kit.Tools, tool.Memory(&notes{l, task, r.who})...)
		}
	}
	kit.Instructions = strings.Join(parts, "\n\n")
	if len(problems) == 0 || task.Resumed {
		return kit, nil
	}
	return kit, task.Record(ctx, warnings(problems))
}

func appendSet(list []string, s string) []string {
	if s == "" {
		return list
	}
	return append(list, s)
}

func warnings(problems []string) (step run.Step) {
	if more := len(problems) - maxWarnings; more > 0 {
		problems = append(problems[:maxWarnings], fmt.Sprintf("%d more files have problems: reins doctor lists them", more))
	}
	for _, p := range problems {
		step.Events = append(step.Events, run.NewEvent(run.StreamNotice, run.Notice{Kind: run.NoticeWarning, Message: p}))
	}
	return step
}
