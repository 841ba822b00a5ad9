package snapshot

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// openRealPath opens a folder for use in *at calls. It fails if any part of the path is a link.
func openRealPath(path string) (int, error) {
	return unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW_ANY|unix.O_CLOEXEC, 0)
}

// chmodAt changes the mode of a file or folder, and never that of a link's target.
func chmodAt(dir int, name string, mode uint32) error {
	return unix.Fchmodat(dir, name, mode, unix.AT_SYMLINK_NOFOLLOW)
}

// birthTime returns when an open folder was made, or 0 if the file system does not say.
func birthTime(dir int) int64 {
	var st unix.Stat_t
	if unix.Fstat(dir, &st) != nil {
		return 0
	}
	return st.Btim.Nano()
}

// syncData makes a file's content durable.
func syncData(f *os.File) error { return f.Sync() }

// syncMany makes many files of one file system durable, with one flush. On macOS fsync only hands a
// file to the drive, and File.Sync empties the drive's cache.
func syncMany(paths []string) error {
	for _, path := range paths {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		if err := errors.Join(unix.Fsync(int(f.Fd())), f.Close()); err != nil {
			return err
		}
	}
	return syncPath(paths[0])
}
