package snapshot

import (
	"runtime"
	"sync"
	"sync/atomic"

	"reins/internal/base/panics"
)

// maxVerifiers is the most processors that one snapshot uses.
const maxVerifiers = 4

// verifier finds the folders of the previous listing in which nothing has changed, so that the scan need not
// enter them. Most of a snapshot's time goes into asking for each file's status. The verifier only reads,
// and so can do that on several processors.
type verifier struct {
	previousAt int64
	helpers    chan struct{} // holds a value for each extra goroutine

	mu        sync.Mutex
	unchanged map[*node]int // the number of entries below each such folder
}

// unchangedFolders returns the folders at or below top that are as they were listed.
func unchangedFolders(parent int, name string, top *node, listedAt int64) map[*node]int {
	v := &verifier{previousAt: listedAt, unchanged: map[*node]int{}, helpers: make(chan struct{}, min(runtime.GOMAXPROCS(0), maxVerifiers))}
	if top.Type == folder {
		v.verifyFolder(parent, name, top)
	}
	return v.unchanged
}

func (v *verifier) hasStatus(dir int, name string, n *node) bool {
	now := lstat(dir, name)
	return n.Gap == covered && now.Type == n.Type && now.status == n.status && now.isSettled(v.previousAt)
}

// verifyFolder returns the number of entries below a folder, and whether all are unchanged.
func (v *verifier) verifyFolder(parent int, name string, n *node) (entries int, isUnchanged bool) {
	isSame := v.hasStatus(parent, name, n)
	dir, err := openFolder(parent, name)
	if err != nil {
		return 0, false
	}
	defer closeFD(dir)

	var folders []*node
	for i := range n.children {
		c := &n.children[i]
		isSame = isSame && c.Type != skipped
		if c.Type == folder {
			folders = append(folders, c)
		}
	}
	below, areSame := v.verifyAll(dir, folders)
	isSame = isSame && areSame
	for i := 0; i < len(n.children) && isSame; i++ {
		c := &n.children[i]
		isSame = c.Type == folder || v.hasStatus(dir, c.name, c)
	}
	if !isSame {
		return 0, false
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.unchanged[n] = len(n.children) + below
	return v.unchanged[n], true
}

// verifyAll verifies the folders in an open folder, with help from any processor that is free.
func (v *verifier) verifyAll(dir int, folders []*node) (entries int, areUnchanged bool) {
	var next, total atomic.Int64
	var differs atomic.Bool
	work := func() {
		for i := next.Add(1) - 1; i < int64(len(folders)); i = next.Add(1) - 1 {
			count, isUnchanged := v.verifyFolder(dir, folders[i].name, folders[i])
			total.Add(int64(count))
			if !isUnchanged {
				differs.Store(true)
			}
		}
	}
	var helping sync.WaitGroup
	for range min(len(folders), cap(v.helpers)) - 1 {
		select {
		case v.helpers <- struct{}{}:
			helping.Go(func() {
				defer func() { <-v.helpers }()
				if panics.CatchFunc(work) != nil {
					differs.Store(true)
				}
			})
		default:
		}
	}
	work()
	helping.Wait()
	return int(total.Load()), !differs.Load()
}
