package snapshot

import (
	"errors"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// openRealPath opens a folder for use in *at calls. It fails if any part of the path is a link.
func openRealPath(path string) (int, error) {
	const flags = unix.O_PATH | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	dir, err := unix.Open("/", flags, 0)
	for name := range strings.SplitSeq(path, "/") {
		if err == nil && name != "" {
			parent := dir
			dir, err = unix.Openat(parent, name, flags, 0)
			closeFD(parent)
		}
	}
	return dir, err
}

// chmodAt changes the mode of a file or folder, and never that of a link's target. Before Linux 6.6
// only a descriptor's entry in /proc can do that for a file that cannot be read.
func chmodAt(dir int, name string, mode uint32) error {
	fd, err := unix.Openat(dir, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer closeFD(fd)
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return err
	}
	if stateOf(&st).Type == symlink {
		return unix.ELOOP
	}
	return unix.Chmod("/proc/self/fd/"+strconv.Itoa(fd), mode)
}

// birthTime returns when an open folder was made, or 0 if the file system does not say.
func birthTime(dir int) int64 {
	var st unix.Statx_t
	if unix.Statx(dir, "", unix.AT_EMPTY_PATH, unix.STATX_BTIME, &st) != nil || st.Mask&unix.STATX_BTIME == 0 {
		return 0
	}
	return st.Btime.Sec*1e9 + int64(st.Btime.Nsec)
}

// syncData makes a file's content durable, without waiting for its timestamps.
func syncData(f *os.File) error { return unix.Fdatasync(int(f.Fd())) }

// syncMany makes many files of one file system durable, with one flush.
func syncMany(paths []string) error {
	f, err := os.Open(paths[0])
	if err != nil {
		return err
	}
	return errors.Join(unix.Syncfs(int(f.Fd())), f.Close())
}
