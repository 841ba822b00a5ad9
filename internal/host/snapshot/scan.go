package snapshot

import (
	"context"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// maxDepth bounds the folders that one scan has open.
const maxDepth = 128

// scanner lists one root. It reads only the files and folders whose status differs from the previous
// listing.
type scanner struct {
	*batch
	ctx    context.Context
	isHome bool
	// previousAt is when the previous listing was begun.
	previousAt int64
	// wanted has the inodes of files and folders that must be listed. A folder that holds one is never skipped.
	wanted map[uint64]bool
	// unchanged has the previous listing's folders that need no scan, with the number of entries below each.
	unchanged map[*node]int

	entries int
	gaps    int
	hasRead bool
}

func openFolder(dir int, name string) (int, error) {
	return unix.Openat(dir, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
}

// readNames returns an open folder's sorted names. It stops soon after limit.
func readNames(dir, limit int) (names []string, err error) {
	buffer := make([]byte, 8<<10)
	for len(names) <= limit {
		n, err := unix.ReadDirent(dir, buffer)
		if err != nil {
			return nil, os.NewSyscallError("readdir", err)
		}
		if n == 0 {
			break
		}
		_, _, names = unix.ParseDirent(buffer[:n], -1, names)
	}
	slices.Sort(names)
	return names, nil
}

// isUnchanged reports whether the previous listing still holds for a file, or for a folder's names.
func (sc *scanner) isUnchanged(previous *node, now state) bool {
	return previous.status == now.status && now.isSettled(sc.previousAt)
}

// scan lists a name in an open folder. parent is that folder's path in the root, and depth is 0 for the
// root itself.
func (sc *scanner) scan(dir int, parent, name string, depth int, previous *node) (n node, err error) {
	if below, ok := sc.unchanged[previous]; ok && sc.entries+below <= sc.store.maxEntries {
		sc.entries += below
		return node{name, previous.state, previous.children}, nil
	}
	n = node{name: name, state: lstat(dir, name)}
	switch {
	case n.Type == folder && depth == 0:
		err = sc.scanFolder(dir, ".", depth, &n, previous)
	case n.Type == folder:
		err = sc.scanFolder(dir, join(parent, name), depth, &n, previous)
	case n.Type == previous.Type && sc.isUnchanged(previous, n.state) && (previous.Gap == covered || previous.Gap == storeFull && !sc.hasRoom(n.Size)):
		n.state = previous.state
	default:
		n.state, err = sc.addContent(dir, name, n.state)
		sc.hasRead = sc.hasRead || n.Hash != digest{}
		if err == nil {
			err = sc.ctx.Err()
		}
	}
	if n.Gap != covered {
		sc.gaps++
	}
	return n, err
}

func (sc *scanner) scanFolder(parent int, rel string, depth int, n, previous *node) error {
	// An agent must not hide a folder's entries with chmod. A folder that was locked from the start is
	// a person's, and keeps its mode.
	if n.Mode&0o500 != 0o500 && sc.previousAt != 0 && previous.Gap == covered {
		p := &place{dir: parent, name: n.name}
		p.grant(folder, 0o500)
		defer p.close()
	}
	dir, err := openFolder(parent, n.name)
	if err != nil {
		n.Gap = unreadable
		return nil
	}
	defer closeFD(dir)
	room := sc.store.maxEntries - sc.entries
	count := len(previous.children)
	sameNames := previous.Type == folder && previous.Gap == covered && sc.isUnchanged(previous, n.state)
	var names []string
	if !sameNames {
		if sc.skips(dir, rel, n, previous) {
			n.state = state{Type: skipped, status: status{Mode: n.Mode, Inode: n.Inode}}
			return nil
		}
		names, err = readNames(dir, room)
		if err != nil {
			n.Gap = unreadable
			return nil
		}
		count = len(names)
	}
	if count > room || depth >= maxDepth {
		n.Gap = tooManyFiles
		return nil
	}
	sc.entries += count

	// The previous entries are shared until one differs.
	n.children = previous.children
	isShared := sameNames
	if !isShared {
		n.children = make([]node, 0, count)
	}
	for i := range count {
		var name string
		var old *node
		if sameNames {
			old = &previous.children[i]
			name = old.name
		} else {
			name = names[i]
			old = previous.child(name)
		}
		child, err := sc.scan(dir, rel, name, depth+1, old)
		if err != nil {
			return err
		}
		if isShared && child.state != old.state {
			isShared = false
			n.children = append(make([]node, 0, count), previous.children[:i]...)
		}
		if !isShared && child.Type != absent {
			n.children = append(n.children, child)
		}
	}
	if isShared {
		n.Hash = previous.Hash
	} else if len(n.children) > 0 {
		n.Hash, err = sc.addBytes(encodeListing(n.children))
	}
	return err
}
