package snapshot

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"time"

	"reins/internal/base/wake"
)

// Prune deletes the runs that are older than Options.Keep, the listings of roots that are gone or were
// not used in that time, and the content that nothing names. It never deletes a newer run, however
// full the store is.
func (s *Store) Prune(ctx context.Context) error {
	if !s.exists() {
		return nil
	}
	// Waiting in Lock would hold up every other step behind one long snapshot.
	for !s.using.TryLock() {
		if err := wake.Sleep(ctx, 20*time.Millisecond, nil); err != nil {
			return err
		}
	}
	defer s.using.Unlock()
	return s.prune()
}

// prunedFile is written by each Prune.
const prunedFile = "pruned"

// makeRoom prunes a store that is full, at most once a minute. It also prunes a store that was not pruned for
// a day, because a gateway that lives for one command has no retention job.
func (s *Store) makeRoom(ctx context.Context) {
	info, err := os.Stat(s.path(prunedFile))
	if err != nil || time.Since(info.ModTime()) > 24*time.Hour || s.wasFull.Load() && time.Since(info.ModTime()) > time.Minute {
		ctx, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
		defer cancel()
		_ = s.Prune(ctx) // the step then finds the store full, and the regular Prune reports the cause
	}
}

func (s *Store) prune() error {
	if err := s.prepare(); err != nil {
		return err
	}
	_ = s.writeFile(s.path(prunedFile), nil, false) // a full disk must not stop the pruning that would free it
	s.wasFull.Store(false)
	runs, err := s.expire(runsDir, func(string) bool { return false })
	if err != nil {
		return err
	}
	var tops []state
	_, err = s.expire(rootsDir, func(file string) bool {
		var stored storedListing
		if readJSON(file, &stored) != nil {
			return true
		}
		if _, err := os.Lstat(string(stored.Root.Path)); errors.Is(err, fs.ErrNotExist) {
			return true
		}
		tops = append(tops, stored.Top)
		return false
	})
	if err != nil || s.isTidy.Load() {
		return err
	}
	s.mu.Lock()
	clear(s.listings) // one may name content that is about to be deleted
	s.mu.Unlock()

	live := liveObjects{store: s, hashes: map[digest]bool{}, listed: map[digest]bool{}}
	steps, _, _, err := s.readSlots()
	for _, st := range steps {
		for _, r := range st.Roots {
			tops = append(tops, r.Top)
			for _, p := range r.Paths {
				tops = append(tops, p.State)
			}
		}
	}
	for _, top := range tops {
		err = errors.Join(err, live.addTree(top))
	}
	for _, dir := range runs {
		err = errors.Join(err, eachRecord(dir, func(r record) {
			for _, c := range r.Changes {
				live.hashes[c.Before.Hash] = true
				live.hashes[c.After.Hash] = true
			}
		}))
	}
	// After a power cut, no older listing may come back and name what is deleted here.
	if err := errors.Join(err, syncPath(s.path(rootsDir))); err != nil {
		return err
	}
	err = s.sweep(live.hashes)
	s.isTidy.Store(err == nil)
	return err
}

// expire deletes a folder's entries that are too old or useless, and returns the paths of the rest.
func (s *Store) expire(dir string, isUseless func(path string) bool) (kept []string, err error) {
	entries, err := os.ReadDir(s.path(dir))
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		path := s.path(dir, entry.Name())
		info, err := entry.Info()
		if err != nil {
			return nil, err
		}
		if time.Since(info.ModTime()) < s.opts.Keep && !isUseless(path) {
			kept = append(kept, path)
			continue
		}
		s.isTidy.Store(false)
		// The rename takes a run's records away together, so a crash cannot leave half a run to undo.
		doomed := s.path(tmpDir, entry.Name())
		if err := errors.Join(os.Rename(path, doomed), os.RemoveAll(doomed)); err != nil {
			return nil, err
		}
	}
	return kept, nil
}

type liveObjects struct {
	store  *Store
	hashes map[digest]bool
	// listed is apart from hashes, because an agent can write a file whose content equals a listing.
	listed map[digest]bool
}

func (l liveObjects) addTree(top state) error {
	l.hashes[top.Hash] = true
	if top.Type != folder || l.listed[top.Hash] {
		return nil
	}
	l.listed[top.Hash] = true
	children, err := l.store.readListing(top)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for i := 0; i < len(children) && err == nil; i++ {
		err = l.addTree(children[i].state)
	}
	return err
}

// sweep measures the objects. Unless live is nil, it deletes those that are not in it.
func (s *Store) sweep(live map[digest]bool) error {
	dir, err := os.Open(s.path(objectsDir))
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	var used int64
	for {
		names, err := dir.Readdirnames(1024)
		if errors.Is(err, io.EOF) {
			s.used.Store(used)
			return nil
		} else if err != nil {
			return err
		}
		for _, name := range names {
			var hash digest
			if live == nil || hash.UnmarshalText([]byte(name)) != nil || live[hash] {
				used += onDisk(lstat(int(dir.Fd()), name).Size)
			} else if err := os.Remove(s.objectPath(hash)); err != nil {
				return err
			}
		}
	}
}
