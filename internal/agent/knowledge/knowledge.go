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
	Roots   workspace.Roots
	History func() HistoryStore
	// Owners are the owner's ids on each channel.
	Owners map[session.Channel][]string

	promptFiles fileCache[promptKey, []promptFile]
	skills      fileCache[skillSources, []skill]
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
func Inspect(roots workspace.Roots, a run.Agent) []Finding {
	var found []Finding
	for _, p := range readPromptFiles(new(watchList), roots, a, promptKey{who: audience.Owner, tools: true}) {
		found = append(found, p.Finding)
	}
	for _, s := range readSkills(new(watchList), roots, a) {
		found = append(found, s.Finding)
	}
	return found
}

// NewLibrary makes a Library. past is called only once the store is open.
func NewLibrary(roots workspace.Roots, history func() HistoryStore, owners map[session.Channel][]string) *Library {
	l := &Library{Roots: roots, History: history, Owners: owners}
	l.promptFiles.entries.Size = maxCacheEntries
	l.skills.entries.Size = maxCacheEntries
	return l
}

// Toolset is a tool.ToolsetFunc.
func (l *Library) Toolset(ctx context.Context, task run.Task) (toolset tool.Toolset, err error) {
	a := task.Agent
	key := promptKey{workspace: l.Roots.Of(a), who: audience.Of(task.Run), tools: !task.Run.From.NoTools}
	var parts, problems []string
	for _, p := range l.promptFiles.get(key, func(w *watchList) []promptFile { return readPromptFiles(w, l.Roots, a, key) }) {
		if a.DLP == run.DLPBlock { // or else one file would fail every run
			if _, err := task.Guard.Screen(ctx, p.text); run.CodeOf(err) == run.CodeLeak {
				p.text, p.Problem = "", p.Path+" is left out, since it holds a credential and dlp is block: take the credential out"
			} else if err != nil {
				return toolset, err
			}
		}
		parts, problems = appendNonEmpty(parts, p.text), appendNonEmpty(problems, p.Problem)
	}
	if len(parts) > 0 {
		parts = slices.Insert(parts, 0, promptFilesHeading)
	}
	if key.tools {
		skills := l.skills.get(skillSourcesOf(key.workspace, a), func(w *watchList) []skill { return readSkills(w, l.Roots, a) })
		for _, s := range skills {
			problems = appendNonEmpty(problems, s.Problem)
		}
		parts = appendNonEmpty(parts, skillListing(skills))
		if slices.ContainsFunc(skills, skill.loadable) {
			toolset.Tools = append(toolset.Tools, tool.Skill(skillFinder(l.Roots, a, skills)))
		}
		if key.who != audience.Unknown {
			toolset.Tools = append(toolset.Tools, tool.Memory(&notes{l, task, key.who})...)
		}
	}
	toolset.Instructions = strings.Join(parts, "\n\n")
	if len(problems) == 0 || task.Resumed {
		return toolset, nil
	}
	return toolset, task.Record(ctx, warningStep(problems))
}

func appendNonEmpty(list []string, s string) []string {
	if s == "" {
		return list
	}
	return append(list, s)
}

func warningStep(problems []string) (step run.Step) {
	if more := len(problems) - maxWarnings; more > 0 {
		problems = append(problems[:maxWarnings], fmt.Sprintf("%d more files have problems: reins doctor lists them", more))
	}
	for _, p := range problems {
		step.Events = append(step.Events, run.NewEvent(run.StreamNotice, run.Notice{Kind: run.NoticeWarning, Message: p}))
	}
	return step
}
