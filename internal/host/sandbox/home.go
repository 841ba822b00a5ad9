package sandbox

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const (
	homePrefix  = "reins-home-"
	tempDirName = "tmp" // TMPDIR, within the home
)

// makeHome creates a child's temporary home.
func makeHome() (string, error) {
	home, err := os.MkdirTemp(resolve(os.TempDir()).Path, homePrefix)
	if err == nil {
		err = os.Mkdir(filepath.Join(home, tempDirName), 0o700)
	}
	if err != nil {
		removeHome(home)
		return "", fmt.Errorf("make the agent's temporary home: %w; set TMPDIR to a writable folder", err)
	}
	return home, nil
}

// lastingOr returns the path of a lasting Home or Temp, or the temporary folder if there is none. It
// gives the owner's rights back, in case an earlier child took them away with chmod.
func lastingOr(lasting, temporary string) string {
	if lasting == "" {
		return temporary
	}
	path := resolve(lasting).Path
	if info, err := os.Lstat(path); err == nil && info.IsDir() && info.Mode()&0o700 != 0o700 {
		_ = os.Chmod(path, info.Mode()|0o700)
	}
	return path
}

// removeHome removes a folder if makeHome created it. The name is checked because it may come from
// a pid file.
func removeHome(home string) {
	if strings.HasPrefix(filepath.Base(home), homePrefix) {
		_ = RemoveAll(home)
	}
}

// RemoveAll is like os.RemoveAll, but also removes read-only folders, such as those in Go's module
// cache.
func RemoveAll(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(dir)
}
