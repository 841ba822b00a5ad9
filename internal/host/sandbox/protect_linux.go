package sandbox

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// maxMaskEntries limits how many entries of masked folders get a mask of their own.
const maxMaskEntries = 1000

// protectPaths mounts the masks and the read-only paths over the launcher's own view of the host. The
// grants are copied from that view, so a path is protected wherever it appears.
func protectPaths(pl plan) error {
	if len(pl.Masked)+len(pl.ReadOnly)+len(pl.Pinned) == 0 {
		return nil
	}
	if err := os.Mkdir(staging, 0o755); err != nil {
		return err
	}
	if err := pinPaths(pl); err != nil {
		return err
	}
	for _, path := range pl.ReadOnly {
		if err := cover(path, path); err != nil {
			return err
		}
	}
	masks := maskMaker{entriesLeft: maxMaskEntries}
	for i, path := range pl.Masked {
		mask := staging + "/mask" + strconv.Itoa(i)
		err := masks.make(mask, path)
		if err == nil {
			err = cover(path, mask)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// cover mounts source, read-only, on a path. It skips a path that is gone.
func cover(path, source string) error {
	m, err := copyMount(source, false)
	if err == nil {
		err = m.attach(unix.AT_FDCWD, path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// pinPaths makes each pinned path a mount point, which the kernel refuses to rename or remove. That
// holds through any mount of the namespace, so the mounts are made on a copy that the child cannot
// reach. In the child's own view they would make moving a file out of a pinned folder fail.
func pinPaths(pl plan) error {
	emptyDir := staging + "/dir"
	emptyFile := staging + "/file"
	if err := errors.Join(makeMountPoint(emptyDir, true), makeMountPoint(emptyFile, false)); err != nil {
		return err
	}
	for i, folder := range outermost(pl.Writable) {
		pinned := pathsWithin(folder, pl.Pinned)
		if len(pinned) == 0 {
			continue
		}
		hidden := staging + "/pins" + strconv.Itoa(i)
		if err := errors.Join(makeMountPoint(hidden, true), cover(hidden, folder)); err != nil {
			return err
		}
		for _, path := range slices.Backward(pinned) { // a folder's entries first, because its pin covers them
			source := emptyFile
			if info, err := os.Lstat(path); err == nil && info.IsDir() {
				source = emptyDir
			}
			if err := cover(filepath.Join(hidden, relativeTo(folder, path)), source); err != nil {
				return err
			}
		}
	}
	return nil
}

// maskMaker makes masks. A mask has the size and time of the file that it covers, but none of its
// content, and a mode that refuses every open.
type maskMaker struct{ entriesLeft int }

func (m *maskMaker) make(mask, original string) error {
	info, err := os.Lstat(original)
	if err != nil {
		return err
	}
	if info.IsDir() {
		return m.makeDir(mask, original)
	}
	file, err := os.OpenFile(mask, os.O_CREATE|os.O_EXCL|os.O_WRONLY, info.Mode()&0o100) // git compares this bit
	if err != nil {
		return err
	}
	return errors.Join(file.Truncate(info.Size()), file.Close(), os.Chtimes(mask, time.Time{}, info.ModTime()))
}

// makeDir makes a folder that cannot be listed, with a mask for each entry, so that git finds the
// files that it tracks. If it cannot mask every entry, the folder cannot be entered either. A lookup
// is then refused, and never answered as if the file were gone.
func (m *maskMaker) makeDir(mask, original string) error {
	if err := os.Mkdir(mask, 0o700); err != nil {
		return err
	}
	names, complete := m.list(original)
	for _, name := range names {
		complete = complete && m.make(filepath.Join(mask, name), filepath.Join(original, name)) == nil
	}
	if !complete {
		return os.Chmod(mask, 0)
	}
	return os.Chmod(mask, 0o100)
}

// list returns the names in a folder. ok is false if they are too many, or cannot be read.
func (m *maskMaker) list(folder string) (names []string, ok bool) {
	dir, err := os.OpenFile(folder, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, false
	}
	defer func() { _ = dir.Close() }()
	names, err = dir.Readdirnames(m.entriesLeft + 1)
	if len(names) > m.entriesLeft || err != nil && !errors.Is(err, io.EOF) {
		return nil, false
	}
	m.entriesLeft -= len(names)
	return names, true
}
