package knowledge

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"reins/internal/base/cache"
)

const (
	maxCacheEntries = 128
	// timestampResolution is the coarsest resolution of file times: two changes this close together
	// may get the same time.
	timestampResolution = 2 * time.Second
)

// fileStamp changes whenever a file's content or a folder's entries change. It is zero for a
// missing path.
type fileStamp struct {
	inode             uint64
	size              int64
	modified, changed int64
}

func stampOf(path string) fileStamp {
	var s unix.Stat_t
	if unix.Stat(path, &s) != nil {
		return fileStamp{}
	}
	return fileStamp{s.Ino, s.Size, s.Mtim.Nano(), s.Ctim.Nano()}
}

// watchList records the paths that a cached value depends on. A path must be added before it is
// read, so that a change during the read is noticed.
type watchList struct {
	stamps map[string]fileStamp
	// retryable is set after an error that may clear without any file changing.
	retryable bool
}

func (w *watchList) add(path string) {
	if w.stamps == nil {
		w.stamps = map[string]fileStamp{}
	}
	if _, ok := w.stamps[path]; !ok {
		w.stamps[path] = stampOf(path)
	}
}

// exists reports whether name exists under root, and watches it. For a missing path it watches the
// nearest existing parent, so that one system call checks all the files that a folder lacks.
func (w *watchList) exists(root, name string) bool {
	if name != "." && !w.exists(root, filepath.Dir(name)) {
		return false
	}
	path := filepath.Join(root, name)
	_, err := os.Lstat(path)
	missing := errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
	if !missing || name == "." {
		w.add(path)
	}
	return !missing || w.stamps[path] != fileStamp{}
}

// noteError records whether an error from reading a watched file is retryable, and returns the
// error.
func (w *watchList) noteError(err error) error {
	errno, _ := errors.AsType[syscall.Errno](err)
	w.retryable = w.retryable || errno.Temporary() || errno == syscall.EIO || errno == syscall.ENOMEM
	return err
}

// cacheable reports whether a value whose reading started at began may be cached. It may not after
// a retryable error, or if a file changed so recently that another change could leave its stamp the
// same.
func (w *watchList) cacheable(began time.Time) bool {
	for _, s := range w.stamps {
		if s.changed > began.Add(-timestampResolution).UnixNano() {
			return false
		}
	}
	return !w.retryable
}

func (w *watchList) unchanged() bool {
	for path, s := range w.stamps {
		if stampOf(path) != s {
			return false
		}
	}
	return true
}

// fileCache caches values that are computed from files, until one of those files changes.
type fileCache[K comparable, V any] struct {
	now     func() time.Time // time.Now if nil
	entries cache.Cache[K, *cacheEntry[V]]
}

type cacheEntry[V any] struct {
	watchList
	value V
}

// get returns the cached value for key, or calls read. Callers share the value and must not modify
// it.
func (c *fileCache[K, V]) get(key K, read func(*watchList) V) V {
	if old, ok := c.entries.Get(key); ok && old.unchanged() {
		return old.value
	}
	fresh := new(cacheEntry[V])
	began := time.Now()
	if c.now != nil {
		began = c.now()
	}
	fresh.value = read(&fresh.watchList)
	if fresh.cacheable(began) {
		c.entries.Set(key, fresh)
	}
	return fresh.value
}
