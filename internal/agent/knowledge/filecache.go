package knowledge

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"reins/internal/base/cache"

	"golang.org/x/sys/unix"
)

const (
	maxCacheEntries = 128
	// timestampResolution is the longest that a file system gives two changes the same time.
	timestampResolution = 2 * time.Second
)

// fileStamp changes whenever a file does, or the names in a folder. It is zero for what is not there.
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

// watchList collects the paths that a value is made from. Each is added before it is read.
type watchList struct {
	stamps map[string]fileStamp
	// retryable is set after a failure that may end with no change to a file.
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

// exists watches a path, or else the nearest folder above it, so that all the
// files that a folder lacks cost one system call together.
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

// noteError notes an error in reading what is watched, and returns it.
func (w *watchList) noteError(err error) error {
	errno, _ := errors.AsType[syscall.Errno](err)
	w.retryable = w.retryable || errno.Temporary() || errno == syscall.EIO || errno == syscall.ENOMEM
	return err
}

// cacheable reports whether any change since began will show in a stamp.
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

// fileCache keeps values that are made from files, for as long as those stay the same.
type fileCache[K comparable, V any] struct {
	now     func() time.Time // time.Now if nil
	entries cache.Cache[K, *cacheEntry[V]]
}

type cacheEntry[V any] struct {
	watchList
	value V
}

// get returns a value that callers share, and must not change.
func (c *fileCache[K, V]) get(key K, read func(*watchList) V) V {
	if old, ok := c.entries.Get(key); ok && old.unchanged() {
		return old.value
	}
	began, fresh := time.Now(), new(cacheEntry[V])
	if c.now != nil {
		began = c.now()
	}
	fresh.value = read(&fresh.watchList)
	if fresh.cacheable(began) {
		c.entries.Set(key, fresh)
	}
	return fresh.value
}
