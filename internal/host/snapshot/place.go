package snapshot

import (
	"errors"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"reins/internal/core/run"

	"golang.org/x/sys/unix"
)

// place is a name in an open folder, which was reached without following a link.
type place struct {
	dir  int
	name string
	// cleanups close the folders on the way, and give them back their modes.
	cleanups []func()
}

// reach opens the folder that holds a path. With unlock, a folder that denies its owner access gets that
// access until close, so an agent cannot stop an undo with chmod.
func reach(root realRoot, rel string, unlock bool) (*place, error) {
	top, name, err := root.openParent()
	if err != nil {
		return nil, err
	}
	p := &place{dir: top, name: name, cleanups: []func(){func() { closeFD(top) }}}
	if rel == "." {
		return p, nil
	}
	for next := range strings.SplitSeq(rel, "/") {
		if unlock {
			p.grant(folder, 0o700)
		}
		dir, err := openFolder(p.dir, p.name)
		if err != nil {
			p.close()
			return nil, err
		}
		p.cleanups = append(p.cleanups, func() { closeFD(dir) })
		p.dir, p.name = dir, next
	}
	return p, nil
}

// grant adds permission bits until close, if the place holds the given type and Reins needs them.
func (p *place) grant(to fileType, bits uint32) {
	dir, name := p.dir, p.name
	s := lstat(dir, name)
	if s.Type == to && s.Mode&bits != bits && os.Geteuid() != 0 && chmodAt(dir, name, s.Mode|bits) == nil {
		p.cleanups = append(p.cleanups, func() { _ = chmodAt(dir, name, s.Mode) })
	}
}

func (p *place) close() {
	for i := len(p.cleanups) - 1; i >= 0; i-- {
		p.cleanups[i]()
	}
}

// look returns the state of one path, and adds its content to the batch.
func (b *batch) look(root realRoot, rel string, unlock bool) (state, error) {
	p, err := reach(root, rel, unlock)
	if err != nil {
		return stateAfter(err), nil
	}
	defer p.close()
	s := lstat(p.dir, p.name)
	if unlock {
		p.grant(regular, 0o400)
	}
	return b.addContent(p.dir, p.name, s)
}

// errChanged means that a file is no longer the one whose content was saved.
var errChanged = errors.New("it changed during the undo")

// check fails if replacing the place would lose content that was written after it was saved.
func (p *place) check(saved state) error {
	now := lstat(p.dir, p.name)
	if now.Type == regular && (now.Inode != saved.Inode || now.Size != saved.Size || now.Mtime != saved.Mtime) {
		return errChanged
	}
	return nil
}

// remove deletes what was saved. A folder that still has entries stays, because they are not the run's or
// were skipped. If mustGo is set, that folder is renamed instead, as is a file that could not be saved.
func (p *place) remove(saved state, mustGo bool) (renamed string, err error) {
	if err := p.check(saved); err != nil {
		return "", err
	}
	if !saved.isRestorable() {
		return p.moveAside()
	}
	if saved.Type != folder {
		return "", unix.Unlinkat(p.dir, p.name, 0)
	}
	err = unix.Unlinkat(p.dir, p.name, unix.AT_REMOVEDIR)
	if !errors.Is(err, fs.ErrExist) { // which includes ENOTEMPTY
		return "", err
	}
	if mustGo {
		return p.moveAside()
	}
	return "", nil
}

func (p *place) moveAside() (renamed string, err error) {
	for n := 1; ; n++ {
		renamed = run.Head(p.name, 200) + ".before-undo-" + strconv.Itoa(n)
		if lstat(p.dir, renamed).Inode == 0 {
			return renamed, unix.Renameat(p.dir, p.name, p.dir, renamed)
		}
	}
}

// put makes the place hold a state. A file or link appears whole, by a rename, which also leaves any other
// hard link to the old file alone.
func (p *place) put(s *Store, want, saved state) error {
	if want.Type == folder {
		return p.putFolder(want)
	}
	// The name is the same each time, so repeating an interrupted undo removes what that one left.
	temp := ".reins-undo-" + fileName(p.name)
	_ = unix.Unlinkat(p.dir, temp, 0)
	var err error
	if want.Type == symlink {
		err = unix.Symlinkat(string(want.Target), p.dir, temp)
		p.chown(temp, want)
	} else {
		err = p.write(s, temp, want)
	}
	if err == nil {
		err = p.check(saved)
	}
	if err == nil {
		err = unix.Renameat(p.dir, temp, p.dir, p.name)
	}
	if err != nil {
		_ = unix.Unlinkat(p.dir, temp, 0)
	}
	return err
}

func (p *place) putFolder(want state) error {
	if lstat(p.dir, p.name).Type == absent {
		_ = unix.Unlinkat(p.dir, p.name, 0) // a pipe or a socket may have the name
		if err := unix.Mkdirat(p.dir, p.name, 0o700); err != nil {
			return err
		}
		p.chown(p.name, want)
	}
	return chmodAt(p.dir, p.name, want.Mode)
}

// chown gives a folder or link back to its owner, where Reins is allowed to.
func (p *place) chown(name string, want state) {
	_ = unix.Fchownat(p.dir, name, int(want.UID), int(want.GID), unix.AT_SYMLINK_NOFOLLOW)
}

func (p *place) write(s *Store, name string, want state) error {
	fd, err := unix.Openat(p.dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	f := os.NewFile(uintptr(fd), name)
	err = s.copyObject(f, want.Hash)
	if f.Chown(int(want.UID), int(want.GID)) != nil {
		want.Mode &^= unix.S_ISUID | unix.S_ISGID // the program would run as another user than before
	}
	return errors.Join(err, unix.Fchmod(fd, want.Mode), f.Sync(), f.Close())
}
