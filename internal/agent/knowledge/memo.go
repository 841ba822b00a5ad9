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
	maxMemos = 128
	// coarsestTick is the longest that a file system gives two changes the same time.
	coarsestTick = 2 * time.Second
)

// stamp changes whenever a file does, or the names in a folder. It is zero for what is not there.
type stamp struct {
	inode             uint64
	size              int64
	modified, changed int64
}

func stampOf(path string) stamp {
	var s unix.Stat_t
	if unix.Stat(path, &s) != nil {
		return stamp{}
	}
	return stamp{s.Ino, s.Size, s.Mtim.Nano(), s.Ctim.Nano()}
}

// watch collects the paths that a value is made from. Each is added before it is read.
type watch struct {
	stamps map[string]stamp
	// passing is set after a failure that may end with no change to a file.
	passing bool
}

func (w *watch) add(path string) {
	if w.stamps == nil {
		w.stamps = map[string]stamp{}
	}
	if _, ok := w.stamps[path]; !ok {
		w.stamps[path] = stampOf(path)
	}
}

// exists watches a path, or else the nearest folder above it, so that all the
// files that a folder lacks cost one system call together.
func (w *watch) exists(root, name string) bool {
	if name != "." && !w.exists(root, filepath.Dir(name)) {
		return false
	}
	path := filepath.Join(root, name)
	_, err := os.Lstat(path)
	missing := errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
	if !missing || name == "." {
		w.add(path)
	}
	return !missing || w.stamps[path] != stamp{}
}

// failed notes an error in reading what is watched, and returns it.
func (w *watch) failed(err error) error {
	errno, _ := errors.AsType[syscall.Errno](err)
	w.passing = w.passing || errno.Temporary() || errno == syscall.EIO || errno == syscall.ENOMEM
	return err
}

// settled reports whether any change since began will show in a stamp.
func (w *watch) settled(began time.Time) bool {
	for _, s := range w.stamps {
		if s.changed > began.Add(-coarsestTick).UnixNano() {
			return false
		}
	}
	return !w.passing
}

func (w *watch) unchanged() bool {
	for path, s := range w.stamps {
		if stampOf(path) != s {
			return false
		}
	}
	return true
}

// memo keeps values that are made from files, for as long as those stay the same.
type memo[K comparable, V any] struct {
	now  func() time.Time // time.Now if nil
	kept cache.Cache[K, *made[V]]
}

type made[V any] struct {
	watch
	value V
}

// get returns a value that callers share, and must not change.
func (m *memo[K, V]) get(key K, read func(*watch) V) V {
	if old, ok := m.kept.Get(key); ok && old.unchanged() {
		return old.value
	}
	began, fresh := time.Now(), new(made[V])
	if m.now != nil {
		began = m.now()
	}
	fresh.value = read(&fresh.watch)
	if fresh.settled(began) {
		m.kept.Set(key, fresh)
	}
	return fresh.value
}
