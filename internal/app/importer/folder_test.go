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

// fixture is a temporary state folder with a data folder beside it.
type fixture struct {
	*testing.T
	home, dir, data string
}

// files holds each file's text by its path in the state folder.
type files map[string]string

func newFixture(t *testing.T, all files) fixture {
	home := t.TempDir()
	fx := fixture{t, home, filepath.Join(home, ".openclaw"), filepath.Join(home, ".reins")}
	fx.write(all)
	return fx
}

func (fx fixture) write(all files) {
	for name, text := range all {
		path := filepath.Join(fx.dir, name)
		expect.OK(fx.T, os.MkdirAll(filepath.Dir(path), 0o700))
		expect.OK(fx.T, os.WriteFile(path, []byte(text), 0o600))
	}
}

func (fx fixture) env(name string) (string, bool) {
	return map[string]string{"HOME": fx.home}[name], name == "HOME"
}

func (fx fixture) open() (*importer.Folder, error) {
	return importer.Read(fx.dir, importer.Options{DataDir: datadir.Dir(fx.data), ConfigFile: filepath.Join(fx.data, config.FileName), Env: fx.env})
}

// load reads the folder, and loads its settings as `reins serve` would.
func (fx fixture) load() (*importer.Folder, *config.Config) {
	fx.Helper()
	f, err := fx.open()
	expect.OK(fx.T, err)
	fx.Cleanup(func() { expect.OK(fx.T, f.Close()) })
	expect.OK(fx, os.MkdirAll(fx.data, 0o700), f.SaveVariables(), os.WriteFile(filepath.Join(fx.data, config.FileName), []byte(f.YAML), 0o600))
	c, err := config.Load(config.Source{Env: func(name string) (string, bool) {
		if strings.HasPrefix(name, "UNSET") {
			return f.Env(name)
		}
		return fx.env(name)
	}})
	if err != nil {
		fx.Fatalf("%v\n%s", err, f.YAML)
	}
	return f, c
}

// runImport imports the state folder, and checks that the import did not change it.
func (fx fixture) runImport(db *store.Store) *importer.Folder {
	fx.Helper()
	before := fx.snapshot()
	f, c := fx.load()
	models := model.NewCatalog(model.Options{Providers: c.Providers, Models: c.Models})
	expect.OK(fx.T, f.Import(fx.Context(), importer.Target{DB: db, Models: models, ConfigActive: true}))
	expect.Equal(fx, "the source is unchanged", maps.Equal(fx.snapshot(), before), true)
	return f
}

func (fx fixture) snapshot() files {
	all := files{}
	expect.OK(fx.T, filepath.WalkDir(fx.dir, func(path string, _ fs.DirEntry, err error) error {
		data, _ := os.ReadFile(path)
		all[path] = string(data)
		return err
	}))
	return all
}

func reportText(f *importer.Folder) string { return strings.Join(append(f.Notes, f.Steps...), "\n") }
