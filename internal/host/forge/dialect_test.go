package forge

import "testing"

func TestEscapeCommands(t *testing.T) {
	for text, want := range map[string]string{
		"a@example.com and/or":  "a@example.com and/or",
		"(@all)\n  /merge":      "(@\u200ball)\n  \u200b/merge",
		"x\n\r/merge\n/\rclose": "x\n\u200b/merge\n\u200b/close",
	} {
		if got := EscapeCommands(text); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}
