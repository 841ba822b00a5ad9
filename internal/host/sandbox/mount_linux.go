package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// sharedMemory is a private tmpfs for an isolated child. Any other child is denied access to it.
const sharedMemory = "/dev/shm"

var streamLinks = []link{
	{"/dev/fd", "/proc/self/fd"},
	{"/dev/stdin", "/proc/self/fd/0"},
	{"/dev/stdout", "/proc/self/fd/1"},
	{"/dev/stderr", "/proc/self/fd/2"},
}

// mount is a detached bind mount of a path.
type mount struct {
	path  string
	fd    int
	isDir bool
	write bool
}

// enterMountView switches to a new root that contains only the granted paths, each at its usual
// location. The new root is built on a tmpfs over the child's home, which is safe to cover once
// copyMounts has bound it.
func enterMountView(pl plan) error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return os.NewSyscallError("mount", err)
	}
	mounts, err := copyMounts(pl.Grants)
	if err != nil {
		return err
	}
	root := pl.Home
	if err := mountNew("tmpfs", root, 0); err != nil {
		return err
	}
	if err := makeMountPoints(root, pl.Grants, mounts); err != nil {
		return err
	}
	if err := mountNew("tmpfs", root+sharedMemory, 0); err != nil {
		return err
	}
	for _, m := range mounts {
		if err := unix.MoveMount(m.fd, "", unix.AT_FDCWD, root+m.path, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
			return fmt.Errorf("mount %s: %w", m.path, err)
		}
	}
	if err := mountNew("proc", root+"/proc", unix.MS_RDONLY|unix.MS_NOEXEC); err != nil {
		return err
	}
	return pivotRoot(root)
}

// copyMounts makes a detached bind mount of each grant and device, outermost first. It skips paths
// that an outer mount already provides.
func copyMounts(grants []grant) (mounts []mount, err error) {
	grants = slices.Clone(grants)
	for _, device := range slices.DeleteFunc(slices.Clone(devices), func(d string) bool { return !exists(d) }) {
		grants = append(grants, grant{resolvedPath: resolvedPath{Path: device}}) // a read-only mount still lets a device be written
	}
	slices.SortStableFunc(grants, func(a, b grant) int { return cmp.Compare(a.Path, b.Path) })
	for _, g := range grants {
		if slices.ContainsFunc(mounts, func(m mount) bool { return isWithin(g.Path, m.path) && (m.write || !g.Write) }) {
			continue
		}
		m, err := copyMount(g)
		if err != nil {
			return nil, fmt.Errorf("mount %s: %w", g.Path, err)
		}
		mounts = append(mounts, m)
	}
	return mounts, nil
}

func copyMount(g grant) (mount, error) {
	source, isDir, err := openPath(g.Path)
	if err != nil {
		return mount{}, err
	}
	defer func() { _ = unix.Close(source) }()
	const whole = unix.AT_EMPTY_PATH | unix.AT_RECURSIVE
	fd, err := unix.OpenTree(source, "", whole|unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err == nil && !g.Write {
		err = unix.MountSetattr(fd, "", whole, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
	}
	return mount{g.Path, fd, isDir, g.Write}, err
}

// makeMountPoints creates the mount points under root, and the symbolic links that the grants'
// names go through. Nothing is mounted there yet, so it cannot touch the host's files.
func makeMountPoints(root string, grants []grant, mounts []mount) error {
	for _, m := range mounts {
		if err := makeMountPoint(root+m.path, m.isDir); err != nil {
			return err
		}
	}
	links := slices.Clone(streamLinks)
	for _, g := range grants {
		links = append(links, g.Links...)
	}
	for _, l := range links {
		if err := os.MkdirAll(filepath.Dir(root+l.Path), 0o755); err != nil {
			return err
		}
		if err := os.Symlink(l.Target, root+l.Path); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

func makeMountPoint(path string, isDir bool) error {
	if isDir {
		return os.MkdirAll(path, 0o755)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, nil, 0o644)
}

func mountNew(kind, path string, flags uintptr) error {
	if err := os.MkdirAll(path, 0o755); err != nil {
		return err
	}
	if err := unix.Mount(kind, path, kind, flags|unix.MS_NOSUID|unix.MS_NODEV, ""); err != nil {
		return fmt.Errorf("mount %s: %w", kind, err)
	}
	return nil
}

// pivotRoot makes root the read-only root of the file system, and detaches the old root.
func pivotRoot(root string) error {
	if err := os.Chdir(root); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return os.NewSyscallError("pivot_root", err)
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return os.NewSyscallError("umount", err)
	}
	return os.NewSyscallError("mount_setattr", unix.MountSetattr(unix.AT_FDCWD, "/", 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}))
}
