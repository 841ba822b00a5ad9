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

const (
	// sharedMemory is a private tmpfs for an isolated child. Any other child is denied access to it.
	sharedMemory = "/dev/shm"
	// newRoot is where the launcher builds the child's root. It exists on every host, and no grant
	// needs what it covers.
	newRoot = "/proc"
	// staging is a folder of the new root that the child cannot reach, because its /proc covers it.
	staging = newRoot + "/proc"
	// parentMode is the mode of the folders that only lead to a grant. The child cannot list them.
	parentMode = 0o311
)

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

// enterMountView switches the calling thread to a new root that contains only the granted paths, each
// at its usual location.
func enterMountView(pl plan) error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return os.NewSyscallError("mount", err)
	}
	if err := mountNew("tmpfs", newRoot, 0, ""); err != nil {
		return err
	}
	if err := protectPaths(pl); err != nil {
		return err
	}
	if err := mountGrants(pl); err != nil {
		return err
	}
	if err := mountNew("proc", newRoot+"/proc", unix.MS_RDONLY|unix.MS_NOEXEC, ""); err != nil {
		return err
	}
	return pivotRoot(newRoot)
}

// mountGrants fills the new root, and makes it read-only.
func mountGrants(pl plan) error {
	grants := pl.Grants
	ownTemp := hasOwnTemp(grants)
	if ownTemp {
		grants = splitUnderTemp(grants)
	}
	mounts, err := copyMounts(grants, pl.Masked)
	if err != nil {
		return err
	}
	if err := makeMountPoints(grants, mounts); err != nil {
		return err
	}
	if err := mountNew("tmpfs", newRoot+sharedMemory, 0, fmt.Sprint("size=", pl.Limits.sharedMemorySize())); err != nil {
		return err
	}
	if err := unix.MountSetattr(unix.AT_FDCWD, newRoot, 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
		return os.NewSyscallError("mount_setattr", err)
	}
	for _, m := range mounts {
		if err := m.attach(unix.AT_FDCWD, filepath.Join(newRoot, m.path)); err != nil {
			return err
		}
	}
	if ownTemp {
		return mountTemp(pl.Temp)
	}
	return nil
}

// copyMounts makes a detached bind mount of each grant and device, outermost first. It skips paths
// that an outer mount already provides, and those that a mask covers.
func copyMounts(grants []grant, masked []string) (mounts []mount, err error) {
	grants = slices.Clone(grants)
	for _, device := range slices.DeleteFunc(slices.Clone(devices), func(d string) bool { return !exists(d) }) {
		grants = append(grants, grant{resolvedPath: resolvedPath{Path: device}}) // a read-only mount still lets a device be written
	}
	slices.SortStableFunc(grants, func(a, b grant) int { return cmp.Compare(a.Path, b.Path) })
	for _, g := range grants {
		provided := slices.ContainsFunc(mounts, func(m mount) bool { return isWithin(g.Path, m.path) && (m.write || !g.Write) })
		if provided || isWithin(g.Path, newRoot) || isWithinAny(filepath.Dir(g.Path), masked) {
			continue
		}
		m, err := copyMount(g.Path, g.Write)
		if err != nil {
			return nil, err
		}
		mounts = append(mounts, m)
	}
	return mounts, nil
}

// copyMount makes a detached bind mount of a path, with the mounts beneath it. Unless write is set,
// they are all read-only.
func copyMount(path string, write bool) (mount, error) {
	source, isDir, err := openPathAt(unix.AT_FDCWD, path, unix.O_NOFOLLOW)
	if err != nil {
		return mount{}, err
	}
	defer func() { _ = unix.Close(source) }()
	const whole = unix.AT_EMPTY_PATH | unix.AT_RECURSIVE
	fd, err := unix.OpenTree(source, "", whole|unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err == nil && !write {
		err = unix.MountSetattr(fd, "", whole, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
	}
	if err != nil {
		return mount{}, fmt.Errorf("mount %s: %w", path, err)
	}
	return mount{path, fd, isDir, write}, nil
}

// attach mounts m on a path that is relative to the folder dir, and closes it. It follows no link.
func (m mount) attach(dir int, path string) error {
	defer func() { _ = unix.Close(m.fd) }()
	target, _, err := openPathAt(dir, path, unix.O_NOFOLLOW)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(target) }()
	if err := unix.MoveMount(m.fd, "", target, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH); err != nil {
		return fmt.Errorf("mount on %s: %w", path, err)
	}
	return nil
}

// makeMountPoints creates the mount points in the new root, and the symbolic links that the grants'
// names go through. No grant is mounted there yet, and the links come last, so it cannot touch the
// host's files.
func makeMountPoints(grants []grant, mounts []mount) error {
	if err := errors.Join(os.MkdirAll(newRoot+tempPath, 0o755), os.MkdirAll(staging, 0o755), os.MkdirAll(newRoot+sharedMemory, 0o755)); err != nil {
		return err
	}
	for _, m := range mounts {
		if err := makeMountPoint(newRoot+m.path, m.isDir); err != nil {
			return err
		}
	}
	links := slices.Clone(streamLinks)
	for _, g := range grants {
		links = append(links, g.Links...)
	}
	for _, l := range links {
		if err := os.MkdirAll(filepath.Dir(newRoot+l.Path), parentMode); err != nil {
			return err
		}
	}
	for _, l := range links {
		if l.Path == tempPath {
			_ = os.Remove(newRoot + tempPath)
		}
		if err := os.Symlink(l.Target, newRoot+l.Path); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

func makeMountPoint(path string, isDir bool) error {
	if isDir {
		return os.MkdirAll(path, parentMode)
	}
	if err := os.MkdirAll(filepath.Dir(path), parentMode); err != nil {
		return err
	}
	return os.WriteFile(path, nil, 0o644)
}

func mountNew(kind, path string, flags uintptr, options string) error {
	if err := unix.Mount(kind, path, kind, flags|unix.MS_NOSUID|unix.MS_NODEV, options); err != nil {
		return fmt.Errorf("mount %s: %w", kind, err)
	}
	return nil
}

// pivotRoot makes root the root of the file system, and detaches the old root.
func pivotRoot(root string) error {
	if err := os.Chdir(root); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return os.NewSyscallError("pivot_root", err)
	}
	return os.NewSyscallError("umount", unix.Unmount(".", unix.MNT_DETACH))
}
