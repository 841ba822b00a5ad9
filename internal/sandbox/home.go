package sandbox

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const (
	homePrefix = "reins-home-"
	tempName   = "tmp" // TMPDIR, within the home
)

// makeHome makes a child's private home.
func makeHome() (string, error) {
	home, err := os.MkdirTemp(resolve(os.TempDir()).Path, homePrefix)
	if err == nil {
		err = os.Mkdir(filepath.Join(home, tempName), 0o700)
	}
	if err != nil {
		removeHome(home)
		return "", fmt.Errorf("make the agent's temporary home: %w; set TMPDIR to a writable folder", err)
	}
	return home, nil
}

// removeHome removes what makeHome made and nothing else, read-only folders
// such as Go's module cache included.
func removeHome(home string) {
	if !strings.HasPrefix(filepath.Base(home), homePrefix) || os.RemoveAll(home) == nil {
		return
	}
	_ = filepath.WalkDir(home, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	_ = os.RemoveAll(home)
}
