package snapshot

import (
	"testing"

	"reins/internal/core/run"
)

func TestAProgramsRecordsAreNotListedOrUndone(t *testing.T) {
	f := newFixture(t, Options{}, "mkdir .codex; echo 1 >.codex/state.sqlite; echo 1 >.codex/config.toml")
	f.root.Label = HomeLabel
	f.step("a", "echo 2 >.codex/state.sqlite; echo 2 >.codex/config.toml; mkdir -p .claude/hooks; touch .claude/log .claude/hooks/x")
	f.step("b", "echo 3 >.codex/state.sqlite")
	f.same("the changes", describe(f.page("a", run.ChangesQuery{}).Changes), describe([]Change{
		{Path: "~/.claude/hooks/x", Kind: run.ChangeAdded}, {Path: "~/.codex/config.toml", Kind: run.ChangeChanged},
	}))
	f.same("all changes", f.page("a", run.ChangesQuery{All: true}).Total, 4)
	f.same("the later run's changes", f.page("b", run.ChangesQuery{}).Total, 0)
	_, err := f.Undo(f.Context(), "a", false)
	f.must(err)
	f.same("the files", f.sh("cat .codex/state.sqlite .codex/config.toml; find .claude -type f"), "3\n1\n.claude/log")
}
