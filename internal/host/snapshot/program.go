package snapshot

import (
	"path"
	"slices"
	"strings"
)

// What coding programs keep in an agent's home. docs/undo.md lists it for users.
var (
	programFolders = []string{".claude", ".claude.json", ".codex", ".pi", ".local/share/opencode", ".local/state/opencode"}
	// instructionFolders hold what a program obeys or runs.
	instructionFolders = []string{"skills", "commands", "agents", "hooks", "rules", "prompts", "extensions"}
)

// isProgramRecord reports whether a path is among a coding program's sessions, logs and databases. Its
// settings and instructions are not.
func (c change) isProgramRecord() bool {
	rel := string(c.Rel)
	holds := func(folder string) bool { return strings.HasPrefix(rel+"/", folder+"/") }
	switch {
	case c.Root.Label != HomeLabel, c.After.Type == symlink && slices.Contains(programFolders, rel):
		return false
	case c.isFolder() && c.Before.Type == absent && (rel == ".local" || rel == ".local/share" || rel == ".local/state"):
		return true
	case !slices.ContainsFunc(programFolders, holds):
		return false
	}
	if !c.isFolder() { // a link can stand for a whole folder of instructions
		rel += "/"
	}
	isSetting := slices.Contains([]string{".md", ".toml"}, path.Ext(string(c.Rel))) || slices.Contains([]string{"settings.json", "hooks.json"}, path.Base(rel))
	return !isSetting && !slices.ContainsFunc(instructionFolders, func(name string) bool { return strings.Contains(rel, "/"+name+"/") })
}

// withoutProgramRecords leaves a program's own records out of a run's changes. Each run rewrites them, so
// they would bury its work and make the undo of any earlier run conflict. An undo would also corrupt a
// database that a paused program has open. Changes that were put back or undone are kept whole.
func withoutProgramRecords(id string, changes []change) []change {
	if id != RunOf(id) {
		return changes
	}
	return slices.DeleteFunc(changes, change.isProgramRecord)
}
