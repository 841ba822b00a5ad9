package knowledge

import (
	"fmt"
	"strings"
	"unicode"

	"reins/internal/base/plaintext"
	"reins/internal/core/audience"
	"reins/internal/core/run"
	"reins/internal/host/workspace"
)

// Limits on one file's text in the prompt, and on all files together. A file is left out if it
// would have to be cut below minPromptFileBytes.
const (
	maxPromptFileBytes = 24 << 10
	maxPromptBytes     = 64 << 10
	minPromptFileBytes = 1 << 10
)

const promptFilesHeading = "These files of your workspace hold your standing instructions and what you remember."

// promptKey is the cache key for a prompt's files: everything that decides which files are
// included.
type promptKey struct {
	workspace workspace.Workspace
	who       audience.Audience
	tools     bool
}

// fileNames returns the files in order of priority. The file that the agent writes comes last, so
// that a new note invalidates as little of the provider's prompt cache as possible.
func (k promptKey) fileNames() []string {
	names := []string{"AGENTS.md", "SOUL.md", "IDENTITY.md"}
	if k.who == audience.Owner {
		names = append(names, "USER.md")
	}
	if k.tools {
		names = append(names, "TOOLS.md")
	}
	if k.who != audience.Unknown {
		names = append(names, k.who.MemoryFile())
	}
	return names
}

// promptFile is an instruction or memory file, formatted for the prompt.
type promptFile struct {
	Finding
	text string
}

func readPromptFiles(w *watchList, roots workspace.Roots, a run.Agent, key promptKey) (files []promptFile) {
	room := maxPromptBytes
	for _, name := range key.fileNames() {
		if !w.exists(string(roots.WorkspaceOf(a)), name) {
			continue
		}
		p := promptFile{Finding: Finding{Path: name}}
		text, err := readFor(roots, a, key.who, name)
		text, hasQuotes := audience.ShowQuotes(strings.TrimSpace(text))
		switch limit := min(room, maxPromptFileBytes); {
		case err != nil:
			p.Problem = skippedMessage(name, w.noteError(err))
		case len(text) <= limit:
		case limit < minPromptFileBytes:
			text = ""
			p.Problem = fmt.Sprintf("%s is left out: the files before it fill the %d KiB that all may have, so shorten them", name, maxPromptBytes>>10)
		default:
			p.Problem = fmt.Sprintf("%s is cut from %d bytes to %d: a file may have %d KiB and all together %d KiB, so move some of it to a skill or to %s/",
				name, len(text), limit, maxPromptFileBytes>>10, maxPromptBytes>>10, audience.Owner.NotesDir())
			text = keepHeadAndTail(text, limit, hasQuotes)
		}
		if hasQuotes && text != "" {
			text = audience.QuotesExplained + "\n" + text
		}
		room -= len(text)
		if text != "" {
			p.text = "<file path=\"" + name + "\">\n" + text + "\n</file>"
		}
		files = append(files, p)
	}
	return files
}

func skippedMessage(name string, err error) string {
	cause := strings.TrimPrefix(err.Error(), name+": ")
	if atLine, ok := strings.CutPrefix(cause, name+":"); ok {
		cause = "line " + atLine
	}
	return fmt.Sprintf("%s is left out: %s", name, cause)
}

// resolveFor resolves name in an agent's workspace on behalf of an audience. It refuses a link to a
// file that is hidden from the audience, and a private name that links to a file which others can
// read.
func resolveFor(roots workspace.Roots, a run.Agent, who audience.Audience, name string) (w workspace.Workspace, at workspace.Path, err error) {
	w, err = roots.Open(a)
	if err == nil {
		at, err = w.Resolve(name)
	}
	switch {
	case err != nil:
	case who.Hides(string(at)):
		err = fmt.Errorf("%s: it is a link to a private file: make it an ordinary file", name)
	case audience.Unknown.Hides(name) && !audience.Unknown.Hides(string(at)):
		err = fmt.Errorf("%s: it is a link to %s, which other people could read: put the file itself here", name, at)
	}
	return w, at, err
}

func readFor(roots workspace.Roots, a run.Agent, who audience.Audience, name string) (string, error) {
	w, at, err := resolveFor(roots, a, who, name)
	if err != nil {
		return "", err
	}
	return readText(w, at)
}

func readText(w workspace.Workspace, at workspace.Path) (string, error) {
	data, err := w.Read(at)
	if err != nil {
		return "", err
	}
	return plaintext.Decode(string(at), data)
}

// keepHeadAndTail shortens a text to its start and its end, where the latest notes are. It cuts
// between words, because the leak check would miss half of a credential. With wholeLines it cuts between
// lines, because half of a quoted line would pass for an instruction.
func keepHeadAndTail(text string, limit int, wholeLines bool) string {
	const mark = "\n[… cut here: read the file for the rest …]\n"
	limit -= len(mark)
	inWord := func(r rune) bool { return r < unicode.MaxASCII && !unicode.IsSpace(r) || wholeLines && r != '\n' }
	return strings.TrimRightFunc(run.Head(text, limit*3/4), inWord) + mark + strings.TrimLeftFunc(run.Tail(text, limit/4), inWord)
}
