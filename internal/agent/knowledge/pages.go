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

// Bounds on the text of one file in the prompt, and of all. A file that would have less than minPageBytes is left out.
const (
	maxPageBytes  = 24 << 10
	maxPagesBytes = 64 << 10
	minPageBytes  = 1 << 10
)

const pagesHeading = "These files of your workspace hold your standing instructions and what you remember."

// reader is all that decides which files a prompt holds.
type reader struct {
	workspace workspace.Workspace
	who       audience.Audience
	tools     bool
}

// files is in order of priority. What the agent writes comes last, which keeps the most of a prompt cached.
func (r reader) files() []string {
	names := []string{"AGENTS.md", "SOUL.md", "IDENTITY.md"}
	if r.who == audience.Owner {
		names = append(names, "USER.md")
	}
	if r.tools {
		names = append(names, "TOOLS.md")
	}
	if r.who != audience.Unknown {
		names = append(names, r.who.Lasting())
	}
	return names
}

// page is a file as the prompt holds it.
type page struct {
	Finding
	text string
}

func readPages(w *watch, places workspace.Roots, a run.Agent, r reader) (pages []page) {
	room := maxPagesBytes
	for _, name := range r.files() {
		if !w.exists(string(places.Of(a)), name) {
			continue
		}
		p := page{Finding: Finding{Path: name}}
		text, err := readOwn(places, a, r.who, name)
		text = strings.TrimSpace(text)
		switch limit := min(room, maxPageBytes); {
		case err != nil:
			p.Problem = leftOut(name, w.failed(err))
		case len(text) <= limit:
		case limit < minPageBytes:
			text, p.Problem = "", fmt.Sprintf("%s is left out: the files before it fill the %d KiB that all may have, so shorten them", name, maxPagesBytes>>10)
		default:
			p.Problem = fmt.Sprintf("%s is cut from %d bytes to %d: a file may have %d KiB and all together %d KiB, so move some of it to a skill or to %s/",
				name, len(text), limit, maxPageBytes>>10, maxPagesBytes>>10, audience.Owner.Folder())
			text = ends(text, limit)
		}
		room -= len(text)
		if text != "" {
			p.text = "<file path=\"" + name + "\">\n" + text + "\n</file>"
		}
		pages = append(pages, p)
	}
	return pages
}

func leftOut(name string, err error) string {
	cause := strings.TrimPrefix(err.Error(), name+": ")
	if atLine, ok := strings.CutPrefix(cause, name+":"); ok {
		cause = "line " + atLine
	}
	return fmt.Sprintf("%s is left out: %s", name, cause)
}

// reach finds where a name leads in an agent's workspace. No link may bring an
// audience what is hidden from it, or keep a private file where others can read it.
func reach(places workspace.Roots, a run.Agent, who audience.Audience, name string) (w workspace.Workspace, at workspace.Path, err error) {
	w, err = places.Open(a)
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

func readOwn(places workspace.Roots, a run.Agent, who audience.Audience, name string) (string, error) {
	w, at, err := reach(places, a, who, name)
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

// ends shortens a text to its start and its end, where the latest notes are. It
// cuts between words, since half of a credential would pass the leak check.
func ends(text string, limit int) string {
	const mark = "\n[… cut here: read the file for the rest …]\n"
	limit -= len(mark)
	inWord := func(r rune) bool { return r < unicode.MaxASCII && !unicode.IsSpace(r) }
	return strings.TrimRightFunc(run.Head(text, limit*3/4), inWord) + mark + strings.TrimLeftFunc(run.Tail(text, limit/4), inWord)
}
