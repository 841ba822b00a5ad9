package workspace

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"reins/internal/testkit/expect"
)

func wantError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want …%s…", err, words)
	}
}

// linkedWorkspace returns a workspace full of symbolic links, and a sibling folder outside it.
func linkedWorkspace(t *testing.T) (w Workspace, outside string) {
	t.Parallel()
	dir := t.TempDir()
	w = Workspace(dir + "/work")
	outside = dir + "/work-other"
	expect.OK(t, w.Write("sub/deep/a", []byte("inside")), Workspace(outside).Write("b", []byte("outside")), syscall.Mkfifo(string(w)+"/pipe", 0o600))
	for name, target := range map[string]string{
		"out": outside, "file": "../work-other/b", "dangling": outside + "/new", "hop": "out", "loop": "loop",
		"in": "sub/deep", "absolute": string(w) + "/sub", "unborn": "sub/new",
	} {
		expect.OK(t, os.Symlink(target, filepath.Join(string(w), name)))
	}
	return w, outside
}

func TestResolve(t *testing.T) {
	w, outside := linkedWorkspace(t)
	for name, want := range map[string]Path{
		"": ".", "sub//deep/./a": "sub/deep/a", "in/a": "sub/deep/a", "in/..": "sub", "absolute/x": "sub/x", "unborn": "sub/new",
		string(w) + "/x": "x", "../work/x": "x", "..x": "..x",
	} {
		if got, err := w.Resolve(name); got != want || err != nil {
			t.Errorf("%q: got %q, %v; want %q", name, got, err, want)
		}
	}
	for _, name := range []string{"..", "../work-other/b", "sub/../../x", outside, "out/b", "out/..", "file", "dangling", "hop/new/x", "none/../out"} {
		_, err := w.Resolve(name)
		wantError(t, err, name+" is outside the workspace")
	}
	for name, words := range map[string]string{"loop": "too many", "a\x00": "not a usable path", strings.Repeat("a/", 3000): "not a usable path"} {
		_, err := w.Resolve(name)
		wantError(t, err, words)
	}
}

func TestPathThatBecameALinkIsRefused(t *testing.T) {
	w, outside := linkedWorkspace(t)
	for _, p := range []Path{"out/b", "file", "dangling", "in/a", "../work-other/b"} {
		_, readErr := w.Read(p)
		_, _, listErr := w.List(t.Context(), p, true)
		for _, err := range []error{readErr, listErr, w.Write(p, nil), w.Delete(p + "/x")} {
			wantError(t, err, "has become a link")
		}
	}
	if entries, _, _ := Workspace(outside).List(t.Context(), ".", true); len(entries) != 1 || entries[0].Size != 7 {
		t.Errorf("outside there is %v", entries)
	}
}

func TestOnlyOrdinaryFilesAreOpened(t *testing.T) {
	w, _ := linkedWorkspace(t)
	_, err := w.Read("pipe")
	wantError(t, err, "not an ordinary file")
	for _, p := range []Path{"pipe", "sub", "."} {
		wantError(t, w.Write(p, nil), "not an ordinary file")
	}
	matches, _, err := w.Search(t.Context(), ".", Query{Pattern: "side", Readable: func(Path) bool { return true }})
	if err != nil || len(matches) != 1 || matches[0] != (Match{"sub/deep/a", 1, "inside"}) {
		t.Errorf("a search found %v, %v", matches, err)
	}
}

func TestWriteKeepsTheModeAndSparesHardLinks(t *testing.T) {
	w, outside := linkedWorkspace(t)
	script := string(w) + "/script"
	expect.OK(t, os.Link(outside+"/b", script), os.Chmod(script, 0o750), w.Write("script", []byte("new")))
	info, err := os.Stat(script)
	other, otherErr := os.ReadFile(outside + "/b")
	expect.OK(t, err, otherErr)
	if info.Mode() != 0o750 || info.Size() != 3 || string(other) != "outside" {
		t.Errorf("the file is %v with %d bytes, and the other holds %q", info.Mode(), info.Size(), other)
	}
}

func TestLimits(t *testing.T) {
	w, _ := linkedWorkspace(t)
	wantError(t, w.Write("big", make([]byte, MaxFileBytes+1)), "10 MiB")
	expect.OK(t, w.Write("big", nil), os.Truncate(string(w)+"/big", MaxFileBytes+1), w.Write("many", []byte(strings.Repeat("x\n", 300))))
	_, err := w.Read("big")
	wantError(t, err, "10 MiB")
	matches, more, err := w.Search(t.Context(), ".", Query{Pattern: "x", Readable: func(Path) bool { return true }})
	if len(matches) != maxMatches || !more || err != nil {
		t.Errorf("got %d matches, more %v, %v", len(matches), more, err)
	}
}

func TestShorteningCutsBetweenWords(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"all of this fits in.":              "all of this fits in.",
		"one two three four five six seven": "one two \n[16 bytes of output are left out]\nsix seven",
	} {
		for size := 1; size <= len(text); size++ {
			e := HeadTailBuffer{Limit: 20}
			for rest := text; rest != ""; rest = rest[min(size, len(rest)):] {
				_, _ = e.Write([]byte(rest[:min(size, len(rest))]))
			}
			if e.String() != want {
				t.Fatalf("in writes of %d: got %q, want %q", size, e.String(), want)
			}
		}
	}
	if got := Excerpt(`{"key":"0123456789"}`, 12); got != `{"key":"…` {
		t.Errorf("the excerpt is %q", got)
	}
}
