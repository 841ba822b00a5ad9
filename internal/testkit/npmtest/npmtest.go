// Package npmtest is an npm registry of made-up packages, with a project that depends on them all.
package npmtest

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"

	"reins/internal/testkit/expect"
)

const version = "1.0.0"

// Registry has the tarballs of the packages p0, p1 and so on, by name.
type Registry map[string][]byte

// New makes n packages, each with eight files of about 8 KiB.
func New(n int) Registry {
	r := Registry{}
	random := rand.New(rand.NewPCG(1, 2))
	for i := range n {
		name := fmt.Sprint("p", i)
		var packed bytes.Buffer
		zipped := gzip.NewWriter(&packed)
		archive := tar.NewWriter(zipped)
		add := func(file string, content []byte) {
			expect.Must(0, archive.WriteHeader(&tar.Header{Name: "package/" + file, Mode: 0o644, Size: int64(len(content))}))
			expect.Must(archive.Write(content))
		}
		add("package.json", fmt.Appendf(nil, `{"name": %q, "version": %q}`, name, version))
		for file := range 8 {
			var code []byte
			for len(code) < 8<<10 {
				code = fmt.Appendf(code, "exports.value%d = %d\n", len(code), random.Uint32())
			}
			add(fmt.Sprint(file, ".js"), code)
		}
		expect.Must(0, errors.Join(archive.Close(), zipped.Close()))
		r[name] = packed.Bytes()
	}
	return r
}

// ServeHTTP serves each tarball at a path that ends in its package's name.
func (r Registry) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if tarball, ok := r[filepath.Base(req.URL.Path)]; ok {
		_, _ = w.Write(tarball)
	} else {
		http.NotFound(w, req)
	}
}

type entry struct {
	Version      string            `json:"version,omitempty"`
	Resolved     string            `json:"resolved,omitempty"`
	Integrity    string            `json:"integrity,omitempty"`
	Dependencies map[string]string `json:"dependencies,omitempty"`
}

// WriteProject writes a package.json, and a lock file for the registry at url.
func (r Registry) WriteProject(dir, url string) error {
	project := entry{Dependencies: map[string]string{}}
	packages := map[string]entry{"": project}
	for name, tarball := range r {
		sum := sha512.Sum512(tarball)
		project.Dependencies[name] = version
		packages["node_modules/"+name] = entry{Version: version, Resolved: url + "/" + name, Integrity: "sha512-" + base64.StdEncoding.EncodeToString(sum[:])}
	}
	lock := fmt.Appendf(nil, `{"lockfileVersion": 3, "packages": %s}`, expect.Must(json.Marshal(packages)))
	return errors.Join(
		os.WriteFile(filepath.Join(dir, "package.json"), expect.Must(json.Marshal(project)), 0o600),
		os.WriteFile(filepath.Join(dir, "package-lock.json"), lock, 0o600),
	)
}
