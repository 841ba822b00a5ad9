package datadir_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"reins/internal/app/datadir"
	"reins/internal/testkit/expect"
)

func hasMode(t *testing.T, path string, want fs.FileMode) {
	t.Helper()
	info, err := os.Stat(path)
	expect.OK(t, err)
	if info.Mode().Perm() != want {
		t.Errorf("%s has mode %v, want %v", path, info.Mode(), want)
	}
}

func TestOneHolderAtATime(t *testing.T) {
	const url = "http://127.0.0.1:1"
	d := datadir.Dir(filepath.Join(t.TempDir(), "new", "data"))
	release, err := d.Lock()
	expect.OK(t, err)
	hasMode(t, string(d), 0o700)
	expect.OK(t, d.WriteAddress(url))
	if _, err := d.Lock(); !errors.Is(err, datadir.ErrBusy) || d.Address() != url {
		t.Fatalf("got %v, at %q", err, d.Address())
	}
	release()

	expect.OK(t, d.WriteAddress(url)) // as if a killed process had left its address
	release, err = d.Lock()
	expect.OK(t, err)
	defer release()
	if d.Address() != "" {
		t.Errorf("a stale address is left: %s", d.Address())
	}
}

func TestAnUnusableFolderSuggestsTheFlag(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	expect.OK(t, os.WriteFile(file, nil, 0o600))
	if _, err := datadir.Dir(file).Lock(); err == nil || !strings.Contains(err.Error(), "--data-dir") {
		t.Fatal(err)
	}
}

func TestKeepGeneratesOnce(t *testing.T) {
	d := datadir.Dir(t.TempDir())
	expect.OK(t, os.WriteFile(d.Path(datadir.Token), []byte("\n"), 0o644))
	for _, fresh := range []string{"first", "second"} {
		if got, err := d.ReadOrCreate(datadir.Token, func() string { return fresh }); got != "first" || err != nil {
			t.Fatalf("got %q, %v", got, err)
		}
	}
	hasMode(t, d.Path(datadir.Token), 0o600)
}
