package workspace

import (
	"os"
	"path/filepath"
	"time"

	"reins/internal/host/sandbox"
)

// tempLifetime is how long an entry of a temp folder is kept after its last change.
const tempLifetime = 7 * 24 * time.Hour

// PruneTemp deletes what has been left in agents' temp folders.
func (r Roots) PruneTemp() {
	entries, _ := filepath.Glob(filepath.Join(r.Homes, "*", "*", "tmp", "*"))
	for _, entry := range entries {
		if info, err := os.Lstat(entry); err == nil && time.Since(info.ModTime()) > tempLifetime {
			_ = sandbox.RemoveAll(entry) // what cannot be removed is tried again next time
		}
	}
}
