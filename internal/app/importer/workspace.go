package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"time"

	"reins/internal/core/run"
	"reins/internal/core/store"
)

// workspaceCopy is a workspace inside the state folder, which an agent would change.
type workspaceCopy struct{ agent, from, to string }

// workspace returns an agent's setting of that name. A folder inside the state
// folder is to be copied, and any other stays where it is.
func (f *Folder) workspace(e entry, agents int) string {
	usual := filepath.Join(f.dir, "workspace")
	root := f.value(f.config.at("agents.defaults.workspace"))
	if f.product != "openclaw" && !exists(usual) {
		usual = "~/clawd"
	}
	switch first := e.id == f.defaultAgent; {
	case root != "" && f.product == "openclaw" && agents > 1 && (!first || exists(filepath.Join(f.locate(root, f.dir), e.id))):
		usual = root + "/" + e.id
	case first:
		usual = cmp.Or(root, usual)
	default:
		usual += "-" + e.id
	}
	from := f.locate(cmp.Or(f.value(e.at("workspace")), usual), f.dir)
	if info, err := os.Stat(from); err != nil || !info.IsDir() {
		f.note("agent %s begins with an empty workspace, since there is no folder %s", e.id, from)
		return ""
	}
	add(&f.opened, from)
	if within(from, f.dir) {
		f.step("give agent %s a narrower workspace: %s holds the state folder, with its secrets, so it begins with an empty one", e.id, from)
		return ""
	} else if !within(f.dir, from) {
		if err := f.places().Check(run.Agent{ID: e.id, Workspace: from}); err != nil {
			f.step("agent %s begins with an empty %v", e.id, err)
			return ""
		}
		f.note("agent %s works in %s itself, which is not copied", e.id, from)
		return literal(from)
	}
	for _, c := range f.copies {
		if c.from == follow(from) {
			return literal(c.to)
		}
	}
	f.copies = append(f.copies, &workspaceCopy{e.id, follow(from), string(f.places().Of(run.Agent{ID: e.id}))})
	return ""
}

// sharedSkills lists the folders of skills that all agents have. They are only read.
func (f *Folder) sharedSkills() (folders []string) {
	if dir := f.path("skills"); exists(dir) {
		f.note("the shared skills are read from %s: keep that folder, or move it and change skills", dir)
		folders = append(folders, literal(dir))
	}
	for _, n := range f.config.at("skills.load.extraDirs").list() {
		if dir := f.locate(f.value(n), f.dir); exists(dir) {
			folders = append(folders, literal(dir))
		} else {
			f.note("%s is left out: there is no folder %s", n.path, dir)
		}
	}
	return folders
}

// copyWorkspace brings over what is new since the last import. It leaves alone a
// file that was written in Reins, and does not bring back one that was deleted there.
func (f *Folder) copyWorkspace(ctx context.Context, db *store.Store, c *workspaceCopy) error {
	if db == nil {
		return filepath.WalkDir(c.from, func(_ string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				f.Files++
			}
			return ctx.Err()
		})
	}
	name := "workspace/" + c.agent + "/" + c.from
	last, err := db.Imported(ctx, name)
	err = cmp.Or(err, os.MkdirAll(c.to, 0o700))
	if err != nil {
		return err
	}
	// An agent may have left a link in the copy, which must lead no write elsewhere.
	root, err := os.OpenRoot(c.to)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	copied := false
	taken := map[string]string{}
	maps.Copy(taken, last.Files)
	err = filepath.WalkDir(c.from, func(path string, entry fs.DirEntry, err error) error {
		rest, _ := filepath.Rel(c.from, path)
		if err == nil {
			copied, err = c.update(root, rest, entry, taken)
		}
		if err != nil {
			f.note("workspace of %s: %.200q is left out: %v", c.agent, rest, err)
		} else if copied {
			f.Files++
		}
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	if list := f.checklists[c.agent]; list != "" && last.At.IsZero() {
		if _, err := root.Lstat(checklistFile); errors.Is(err, fs.ErrNotExist) {
			if err := root.WriteFile(checklistFile, []byte(list), 0o600); err != nil {
				return err
			}
		}
	}
	return db.MarkImported(ctx, name, store.Import{At: time.Now(), Files: taken})
}

var (
	errOwnFile = errors.New("the one that was written in Reins stays")
	errDeleted = errors.New("it was deleted in Reins")
	errOddFile = errors.New("it is no file, folder or link")
)

func versionOf(file fs.FileInfo) string {
	if !file.Mode().IsRegular() {
		return file.Mode().Type().String()
	}
	return fmt.Sprint(file.Size(), "@", file.ModTime().UnixNano())
}

// update copies an entry that is not as it was when it was taken, and notes that in taken.
func (c *workspaceCopy) update(root *os.Root, name string, entry fs.DirEntry, taken map[string]string) (copied bool, err error) {
	theirs, err := entry.Info()
	if err != nil || versionOf(theirs) == taken[name] {
		return false, err
	}
	copied, err = c.copyEntry(root, name, theirs, taken[name])
	if err == nil {
		taken[name] = versionOf(theirs)
	}
	return copied, err
}

// copyEntry keeps a file's time, by which a later import knows that it is still the version taken.
func (c *workspaceCopy) copyEntry(root *os.Root, name string, theirs fs.FileInfo, taken string) (copied bool, err error) {
	from := filepath.Join(c.from, name)
	ours, absent := root.Lstat(name)
	switch {
	case absent != nil && taken != "":
		return false, errDeleted
	case theirs.IsDir():
		return false, root.MkdirAll(name, 0o700)
	case theirs.Mode()&fs.ModeSymlink != 0:
		target, err := os.Readlink(from)
		if err != nil || absent == nil {
			return false, err
		}
		if filepath.IsAbs(target) && within(c.from, target) { // it must lead to the copy
			target, _ = filepath.Rel(filepath.Dir(from), follow(target))
		}
		return true, root.Symlink(target, name)
	case !theirs.Mode().IsRegular():
		return false, errOddFile
	case absent == nil && alike(theirs, ours):
		return false, nil
	case absent == nil && versionOf(ours) != taken:
		return false, errOwnFile
	}
	if err := root.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return false, err
	}
	draft := filepath.Join(filepath.Dir(name), ".reins-"+run.NewID())
	out, err := root.OpenFile(draft, os.O_CREATE|os.O_EXCL|os.O_WRONLY, theirs.Mode().Perm())
	if err != nil {
		return false, err
	}
	if err := cmp.Or(fill(out, from), root.Chtimes(draft, time.Time{}, theirs.ModTime())); err != nil {
		return false, errors.Join(err, root.Remove(draft))
	}
	return true, root.Rename(draft, name)
}
