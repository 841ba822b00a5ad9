package sandbox

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// tempPath is where an isolated child has its Temp, besides at its own path.
const tempPath = "/tmp"

// hasOwnTemp reports whether the child's /tmp is its Temp. It is not if a grant needs the host's.
func hasOwnTemp(grants []grant) bool {
	return !slices.ContainsFunc(grants, func(g grant) bool {
		return isWithin(tempPath, g.Path) || slices.ContainsFunc(g.Links, func(l link) bool { return l.Path == tempPath })
	})
}

// splitUnderTemp replaces each grant beneath /tmp that has exceptions by its parts. Landlock's rule
// for Temp covers everything that is mounted beneath /tmp, so the exceptions must not be mounted.
func splitUnderTemp(grants []grant) (all []grant) {
	for _, g := range grants {
		if !isWithin(g.Path, tempPath) || len(g.Except) == 0 {
			all = append(all, g)
			continue
		}
		paths, links := g.split()
		for _, path := range slices.Concat(paths, links) {
			all = append(all, grant{resolvedPath: resolvedPath{Path: path, Links: g.Links}})
		}
	}
	return all
}

// mountTemp mounts temp over the new root's /tmp, and mounts what that covers on top again. Only one
// empty mount point for each entry of /tmp is created in temp, by its name and never through a link.
func mountTemp(temp string) error {
	entries, err := os.ReadDir(newRoot + tempPath)
	if err != nil {
		return err
	}
	var covered []mount
	for _, entry := range entries {
		m, err := copyMount(filepath.Join(newRoot, tempPath, entry.Name()), true) // each mount keeps its own flags
		if err != nil {
			return err
		}
		covered = append(covered, m)
	}
	m, err := copyMount(temp, true)
	if err != nil {
		return err
	}
	if err := m.attach(unix.AT_FDCWD, newRoot+tempPath); err != nil {
		return err
	}
	dir, _, err := openPath(newRoot + tempPath)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(dir) }()
	for _, m := range covered {
		name := filepath.Base(m.path)
		if err := makeTempMountPoint(dir, name, m.isDir); err != nil {
			return &os.PathError{Op: "make a mount point at", Path: filepath.Join(temp, name), Err: err}
		}
		if err := m.attach(dir, name); err != nil {
			return err
		}
	}
	return nil
}

// makeTempMountPoint makes a folder or a file in dir. If an earlier child left something of another
// kind under that name, it is renamed and so not lost.
func makeTempMountPoint(dir int, name string, isDir bool) (err error) {
	var info unix.Stat_t
	if unix.Fstatat(dir, name, &info, unix.AT_SYMLINK_NOFOLLOW) == nil {
		if isDir == (info.Mode&unix.S_IFMT == unix.S_IFDIR) {
			return nil
		}
		if err := unix.Renameat(dir, name, dir, "moved-"+rand.Text()); err != nil && err != unix.ENOENT {
			return err
		}
	}
	if isDir {
		err = unix.Mkdirat(dir, name, 0o700)
	} else {
		err = unix.Mknodat(dir, name, unix.S_IFREG|0o600, 0)
	}
	if err == unix.EEXIST { // another launcher made it
		return nil
	}
	return err
}
