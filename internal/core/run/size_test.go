package run_test

import (
	"flag"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"reins/internal/core/run"
	"reins/internal/testkit/expect"
)

func TestSizesAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]run.Size{
		"4GiB": 4 << 30, "4g": 4 << 30, "4Gi": 4 << 30, "4 GB": 4e9, "1.5gib": 3 << 29, "512M": 512 << 20, "500mb": 5e8, "64k": 64 << 10, "7B": 7, "1024TiB": 1 << 50,
	} {
		var got run.Size
		expect.OK(t, got.UnmarshalText([]byte(text)))
		expect.Same(t, got, want)
	}
	for _, text := range []string{"", "4096", "GiB", "0GiB", "-1GiB", "1025TiB", "1e3MB", "1.2.3M", "4 gigs", "infB", "0.1B"} {
		if err := new(run.Size).UnmarshalText([]byte(text)); err == nil || !strings.Contains(err.Error(), "4GiB") {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestASizeIsReadAsItWasWritten(t *testing.T) {
	_ = flag.Set("rapid.seed", "1")
	rapid.Check(t, func(t *rapid.T) {
		size := run.Size(rapid.Int64Range(1, 1<<20).Draw(t, "count") << rapid.IntRange(0, 30).Draw(t, "shift"))
		var got run.Size
		if err := got.UnmarshalText([]byte(size.String())); err != nil || got != size {
			t.Fatalf("%d was written as %s, and read as %d: %v", size, size, got, err)
		}
	})
}

func TestSandboxLimitsAreChecked(t *testing.T) {
	for text, want := range map[string]string{
		`{"memory": "4GiB", "processes": 1024, "disk": "20GiB"}`: "",
		`{"memory": "4k"}`:       "sandbox.memory",
		`{"disk": "20B"}`:        "sandbox.disk",
		`{"processes": -1}`:      "sandbox.processes",
		`{"processes": 2000000}`: "sandbox.processes",
	} {
		var s run.Sandbox
		expect.OK(t, s.UnmarshalJSON([]byte(text)))
		if err := s.CheckLimits(); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", text, err)
		}
	}
}
