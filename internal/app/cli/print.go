package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"golang.org/x/term"

	"reins/client"
	"reins/internal/core/run"
)

// show prints a value as JSON, or has forPeople print it.
func (e *env) show(v any, printText func()) error {
	if !e.json {
		printText()
		return nil
	}
	enc := json.NewEncoder(e.stdout)
	enc.SetEscapeHTML(false)
	enc.SetIndent("", "  ")
	return enc.Encode(v)
}

// listFlags are the flags of every list.
type listFlags struct {
	Limit  int    `help:"How many to list." default:"20"`
	Cursor string `help:"Go on where an earlier list ended."`
}

func (f listFlags) page() client.Page { return client.Page{Limit: f.Limit, Cursor: f.Cursor} }

// table prints a row for each item under tab-separated headings, or says what
// to do when there are none.
func table[T any](e *env, items []T, next, whenEmpty, headings string, row func(T) []string) {
	if len(items) == 0 {
		e.noticef("%s", whenEmpty)
		return
	}
	w := tabwriter.NewWriter(e.stdout, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(w, headings)
	for _, item := range items {
		cells := row(item)
		for i, cell := range cells {
			cells[i] = cmp.Or(oneLine(cell), "-")
		}
		_, _ = fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	_ = w.Flush()
	if next != "" {
		e.noticef("there are more: add --cursor %s", next)
	}
}

// printFields prints pairs of names and values, leaving out the empty ones.
func (e *env) printFields(pairs ...string) {
	for ; len(pairs) > 0; pairs = pairs[2:] {
		if pairs[1] != "" {
			e.printf("%-13s %s\n", pairs[0]+":", strings.ReplaceAll(pairs[1], "\n", "\n"+strings.Repeat(" ", 14)))
		}
	}
}

func oneLine(s string) string { return strings.Join(strings.Fields(s), " ") }

func preview(s string) string { return run.Clip(oneLine(run.Head(s, 1000)), 60) }

func formatTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.DateTime)
}

func formatUSD(usd float64) string { return fmt.Sprintf("$%.4f", usd) }

func formatUsage(u client.Usage) string {
	if u == (client.Usage{}) {
		return ""
	}
	return fmt.Sprintf("%d tokens in, %d cached, %d out; %s", u.InputTokens, u.CacheReadTokens+u.CacheWriteTokens, u.OutputTokens, formatUSD(u.CostUSD))
}

// errorRecorder keeps a writer's first error, so that lost output fails the command.
type errorRecorder struct {
	io.Writer
	err error
}

func (w *errorRecorder) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	w.err = cmp.Or(w.err, err)
	return n, err
}

// sanitizeIfTerminal keeps what agents and users wrote from steering a terminal. A
// pipe or a file gets it unchanged.
func sanitizeIfTerminal(f *os.File) io.Writer {
	if isTerminal(f) {
		return sanitizer{f}
	}
	return f
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// sanitizer shows control characters, and those that reorder text, as U+FFFD.
type sanitizer struct{ io.Writer }

func (w sanitizer) Write(p []byte) (int, error) {
	_, err := io.WriteString(w.Writer, strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && unicode.IsControl(r) || r >= '\u202a' && r <= '\u202e' || r >= '\u2066' && r <= '\u2069' {
			return unicode.ReplacementChar
		}
		return r
	}, strings.ReplaceAll(string(p), "\r\n", "\n")))
	return len(p), err
}
