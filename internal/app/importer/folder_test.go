package importer_test

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"reins/internal/app/config"
	"reins/internal/app/datadir"
	"reins/internal/app/importer"
	"reins/internal/core/store"
	"reins/internal/model"
	"reins/internal/testkit/expect"
)

// rig is a state folder, and a data folder beside it.
type rig struct {
	*testing.T
	home, dir, data string
}

// files holds each file's text by its path in the state folder.
type files map[string]string

func newRig(t *testing.T, all files) rig {
	home := t.TempDir()
	r := rig{t, home, filepath.Join(home, ".openclaw"), filepath.Join(home, ".reins")}
	r.write(all)
	return r
}

func (r rig) write(all files) {
	for name, text := range all {
		path := filepath.Join(r.dir, name)
		expect.OK(r.T, os.MkdirAll(filepath.Dir(path), 0o700))
		expect.OK(r.T, os.WriteFile(path, []byte(text), 0o600))
	}
}

func (r rig) env(name string) (string, bool) {
	return map[string]string{"HOME": r.home}[name], name == "HOME"
}

func (r rig) open() (*importer.Folder, error) {
	return importer.Read(r.dir, importer.Options{DataDir: datadir.Dir(r.data), ConfigFile: filepath.Join(r.data, config.FileName), Env: r.env})
}

// load reads the folder, and loads its settings as `reins serve` would.
func (r rig) load() (*importer.Folder, *config.Config) {
	r.Helper()
	f, err := r.open()
	expect.OK(r.T, err)
	r.Cleanup(func() { expect.OK(r.T, f.Close()) })
	expect.OK(r, os.MkdirAll(r.data, 0o700), f.SaveVariables(), os.WriteFile(filepath.Join(r.data, config.FileName), []byte(f.YAML), 0o600))
	c, err := config.Load(config.Source{Env: func(name string) (string, bool) {
		if strings.HasPrefix(name, "UNSET") {
			return f.Env(name)
		}
		return r.env(name)
	}})
	if err != nil {
		r.Fatalf("%v\n%s", err, f.YAML)
	}
	return f, c
}

// take imports the folder, and requires it to stay as it was.
func (r rig) take(db *store.Store) *importer.Folder {
	r.Helper()
	before := r.snapshot()
	f, c := r.load()
	expect.OK(r.T, f.Import(r.Context(), importer.Target{DB: db, Models: model.NewCatalog(model.Options{Providers: c.Providers, Models: c.Models}), ConfigActive: true}))
	expect.Equal(r, "the source is unchanged", maps.Equal(r.snapshot(), before), true)
	return f
}

func (r rig) snapshot() files {
	all := files{}
	expect.OK(r.T, filepath.WalkDir(r.dir, func(path string, _ fs.DirEntry, err error) error {
		data, _ := os.ReadFile(path)
		all[path] = string(data)
		return err
	}))
	return all
}

func said(f *importer.Folder) string { return strings.Join(append(f.Notes, f.Steps...), "\n") }
