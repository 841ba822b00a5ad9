package tool

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"reins/internal/core/run"
	"reins/internal/host/workspace"
	"reins/internal/testkit/expect"
)

// plan plans a call, written as a tool's name and its input, in a new workspace.
func plan(t *testing.T, call string) (p Plan, dir string, err error) {
	dir = t.TempDir()
	for name, content := range map[string]string{
		"a.txt": "one\ntwo\ntwo\n", "dos": "a\r\nb\r\n", "mixed": "a\r\nb\nc\n", "empty": "", "bin": "two\x00",
		"src/m.go": "// two\n", "src/closed": "two", ".git/HEAD": "two",
	} {
		if err := workspace.Workspace(dir).Write(workspace.Path(name), []byte(content)); err != nil {
			t.Fatal(err)
		}
	}
	open := func() (Folder, error) {
		roots := workspace.Roots{Homes: filepath.Join(filepath.Dir(dir), "homes")}
		return roots.View(run.Task{Agent: run.Agent{Workspace: dir}, Guard: untracked{}})
	}
	tools := Files(open, func(folder run.Intent, file string) bool { return file == folder.Path || file != "src/closed" })
	name, input, _ := strings.Cut(call, " ")
	p, err = tools[slices.IndexFunc(tools, func(tool Tool) bool { return tool.Name == name })].Plan([]byte(input))
	return p, dir, err
}

// untracked is a guard that takes no snapshots.
type untracked struct{ run.Guard }

func (untracked) TrackWrite(_ context.Context, _ run.FileWrite, write func() error) error {
	return write()
}
func (untracked) RestoreSecrets(text string, _ func() string) (string, error) { return text, nil }

func TestFileTools(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ call, want, file, content string }{
		{call: `read_file {"path":"a.txt"}`, want: "one\ntwo\ntwo\n"},
		{call: `read_file {"path":"a.txt","offset":"2","limit":1}`, want: "two\n[lines 2 to 2 of 3; go on with offset 3]"},
		{call: `read_file {"path":"a.txt","offset":4}`, want: "error: a.txt: it has only 3 lines"},
		{call: `read_file {"path":"empty"}`, want: "(the file is empty)"},
		{call: `read_file {"path":"bin"}`, want: "error: bin: it is not text, a document or an image (4 bytes): open it with a command, or pass an encoding such as utf-16le if it is text"},
		{call: `read_file {"path":"src"}`, want: "error: src is a folder: list it, or name a file in it"},
		{call: `read_file {"path":"none"}`, want: "error: none: no such file or directory"},
		{call: `read_file {"path":7}`, want: `error: "path" cannot be a number`},

		{`write_file {"path":"x/y/z","content":"é"}`, "Wrote 2 bytes to x/y/z.", "x/y/z", "é"},
		{`write_file {"path":"dos","content":""}`, "Wrote 0 bytes to dos.", "dos", ""},
		{`write_file {"path":"dos"}`, `error: write_file needs "content"`, "dos", "a\r\nb\r\n"},

		{`edit_file {"path":"a.txt","old_text":"one\n","new_text":""}`, "Replaced 1 in a.txt.", "a.txt", "two\ntwo\n"},
		{`edit_file {"path":"a.txt","old_text":"two","new_text":"2","replace_all":"true"}`, "Replaced 2 in a.txt.", "a.txt", "one\n2\n2\n"},
		{`edit_file {"path":"a.txt","old_text":"two","new_text":"2"}`,
			"error: old_text is in a.txt 2 times: add the lines around it, or set replace_all", "a.txt", "one\ntwo\ntwo\n"},
		{`edit_file {"path":"dos","old_text":"a\nb","new_text":"b\na"}`, "Replaced 1 in dos.", "dos", "b\r\na\r\n"},
		{`edit_file {"path":"mixed","old_text":"b\nc","new_text":"c\nb"}`, "Replaced 1 in mixed.", "mixed", "a\r\nc\nb\n"},
		{call: `edit_file {"path":"a.txt","old_text":"six","new_text":""}`,
			want: "error: old_text is not in a.txt: read the file and copy the text exactly"},
		{call: `edit_file {"path":"a.txt","old_text":"","new_text":"x"}`, want: "error: old_text is empty: use write_file to make a file"},

		{call: `list_files {}`, want: ".git/\na.txt (12 bytes)\nbin (4 bytes)\ndos (6 bytes)\nempty (0 bytes)\nmixed (7 bytes)\nsrc/"},
		{call: `list_files {"path":"src/","recursive":true}`, want: "src/closed (3 bytes)\nsrc/m.go (7 bytes)"},

		{call: `search_files {"pattern":"tw."}`, want: "a.txt:2: two\na.txt:3: two\nsrc/m.go:1: // two\n[files not searched, because policy denies them or asks about each: 1]"},
		{call: `search_files {"pattern":"two","glob":"**/*.go"}`, want: "src/m.go:1: // two"},
		{call: `search_files {"pattern":"two","path":"src/closed"}`, want: "src/closed:1: two"},
		{call: `search_files {"pattern":"b$","path":"dos"}`, want: "dos:2: b"},
		{call: `search_files {"pattern":"six","path":"a.txt"}`, want: "(no matches)"},
		{call: `search_files {"pattern":"("}`, want: "error: the pattern is not a regular expression: error parsing regexp: missing closing ): `(`"},
	} {
		p, dir, err := plan(t, c.call)
		got := ""
		if err == nil {
			got, err = p.Do(new(Call).NewContext(t.Context()))
		}
		if err != nil {
			got = "error: " + err.Error()
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", c.call, got, c.want)
		}
		if content, err := os.ReadFile(filepath.Join(dir, c.file)); c.file != "" && (err != nil || string(content) != c.content) {
			t.Errorf("%s: left %q, %v; want %q", c.call, content, err, c.content)
		}
	}
}

// An approval is bound to the summary, so calls that differ must have different summaries.
func TestSummarySaysAllThatWouldBeDone(t *testing.T) {
	t.Parallel()
	for call, want := range map[string]string{
		`read_file {"path":"./src/../a.txt"}`:                                     "read a.txt",
		`write_file {"path":"a","content":"x \n"}`:                                "write a\n\nx \n",
		`edit_file {"path":"a","old_text":"x","new_text":"y"}`:                    "edit a\n\nreplace:\nx\n\nwith:\ny",
		`edit_file {"path":"a","old_text":"x","new_text":"y","replace_all":true}`: "edit a\n\nreplace every occurrence of:\nx\n\nwith:\ny",
	} {
		if p, _, err := plan(t, call); err != nil || p.Intent.Summary != want {
			t.Errorf("%s: got %q, %v; want %q", call, p.Intent.Summary, err, want)
		}
	}
}

func TestFilesKeepTheirEncodingAndLineEndings(t *testing.T) {
	t.Parallel()
	const (
		western = "Caf\xe9\r\n4 \x80\r\n"
		utf16   = "\xff\xfea\x00\r\x00\n\x00"
		tokyo   = "\x93\x8c\x8b\x9e\r\n"
		padded  = "Date,Payee,Amount\n2026-03-02,Café am Markt\x00,4.50\n2026-03-03,Shop,1\n"
	)
	for _, c := range []struct{ before, call, want, after string }{
		{western, `read_file {}`, "[read as windows-1252; if the text looks wrong, pass another encoding]\nCafé\n4 €\n", western},
		{utf16, `read_file {}`, "[read as utf-16le]\na\n", utf16},
		{tokyo, `read_file {"encoding":"sjis"}`, "[read as shift_jis; if the text looks wrong, pass another encoding]\n東京\n", tokyo},
		{padded, `read_file {}`, padded, padded},
		{"a\rb\r", `read_file {"offset":2}`, "b\n", "a\rb\r"},
		{western, `search_files {"pattern":"€$"}`, "f:2: 4 €", western},
		{utf16, `search_files {"pattern":"^a$"}`, "f:1: a", utf16},

		{western, `edit_file {"old_text":"é\n4","new_text":"è\n5"}`, "Replaced 1", "Caf\xe8\r\n5 \x80\r\n"},
		{western, `edit_file {"old_text":"4","new_text":"3\n4"}`, "Replaced 1", "Caf\xe9\r\n3\r\n4 \x80\r\n"},
		{western, `edit_file {"old_text":"€","new_text":"₹"}`, `f was not changed: windows-1252 has no '₹' (line 2)`, western},
		{utf16, `edit_file {"old_text":"a","new_text":"é"}`, "Replaced 1", "\xff\xfe\xe9\x00\r\x00\n\x00"},
		{tokyo, `edit_file {"old_text":"東京","new_text":"京","encoding":"shift_jis"}`, "Replaced 1", "\x8b\x9e\r\n"},
		{"\uFEFFa\n", `edit_file {"old_text":"a","new_text":"b"}`, "Replaced 1", "\uFEFFb\n"},
		{"a\rb\r", `edit_file {"old_text":"a\nb","new_text":"b\na"}`, "Replaced 1", "b\ra\r"},
		{"x\r\n\"a\nb\"\r\ny\r\n", `edit_file {"old_text":"x\n\"a\nb\"\n","new_text":""}`, "Replaced 1", "y\r\n"},
		{"é a\xff", `edit_file {"old_text":"a","new_text":"b"}`, "has bytes that do not fit utf-8", "é a\xff"},
		{"%PDF-1.4\n", `edit_file {"old_text":"4","new_text":"5"}`, "f is not text (application/pdf", "%PDF-1.4\n"},

		{western, `write_file {"content":"é\n"}`, "(windows-1252 crlf)", "\xe9\r\n"},
		{utf16, `write_file {"content":"b\n"}`, "(utf-16le crlf)", "\xff\xfeb\x00\r\x00\n\x00"},
		{utf16, `write_file {"content":"₹\n","encoding":"utf-8","line_endings":"lf"}`, "Wrote 4 bytes to f.", "₹\n"},
		{"\x00", `write_file {"content":"é\n"}`, "Wrote 3 bytes to f.", "é\n"},
		{western, `write_file {"content":"","encoding":"klingon"}`, `"klingon" is not a known encoding`, western},
	} {
		p, dir, err := plan(t, strings.Replace(strings.Replace(c.call, "{", `{"path":"f",`, 1), ",}", "}", 1))
		expect.OK(t, err)
		expect.OK(t, os.WriteFile(filepath.Join(dir, "f"), []byte(c.before), 0o600))
		got, err := p.Do(new(Call).NewContext(t.Context()))
		if err != nil {
			got = err.Error()
		}
		expect.Contains(t, got, c.want)
		expect.Equal(t, c.call, string(expect.Must(os.ReadFile(filepath.Join(dir, "f")))), c.after)
	}
}
