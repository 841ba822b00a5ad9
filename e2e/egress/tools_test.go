package egress

import (
	"archive/zip"
	"bytes"
	"io"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"reins/internal/testkit/expect"
	"reins/internal/testkit/npmtest"
)

func TestGitClonesAndPushesWithASecret(t *testing.T) {
	need(t, "git")
	g := newFixture(t)
	root := t.TempDir()
	git := func(args ...string) string {
		cmd := exec.Command("git", args...)
		cmd.Dir = root
		return string(expect.Must(cmd.Output()))
	}
	git("init", "--bare", "--initial-branch=main", "repo")
	backend := &cgi.Handler{
		Path: expect.Must(exec.LookPath("git")), Args: []string{"http-backend"},
		Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=agent"},
	}
	s := g.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != value {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		body := expect.Must(io.ReadAll(r.Body)) // CGI takes no body of unknown length
		r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
		backend.ServeHTTP(w, r)
	}))
	g.start(secret(s, "") + ", " + rules(allow(s.host)))
	clone := "git clone -q https://x-access-token:$TOKEN@" + s.host + "/repo "
	// A push of more than a megabyte is sent in chunks.
	expect.Contains(t, g.unasked(
		clone+"a && cd a && head -c 1500000 /dev/urandom > big && git add big && git commit -qm Pushed && git push -q origin HEAD:main",
		clone+"b && cmp a/big b/big && echo the same",
	), "the same")
	expect.Equal(t, "the server's log", git("-C", "repo", "log", "--format=%s"), "Pushed\n")
}

func zipped(files map[string]string) []byte {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	for name, content := range files {
		expect.Must(io.WriteString(expect.Must(archive.Create(name)), content))
	}
	expect.Must(0, archive.Close())
	return packed.Bytes()
}

// mirror serves npm's packages, a Go module and a Python wheel, each under its own path.
func mirror(packages npmtest.Registry) *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle("/npm/", packages)
	for path, content := range map[string][]byte{
		"/go/example.test/m/@v/v1.0.0.info": []byte(`{"Version": "v1.0.0"}`),
		"/go/example.test/m/@v/v1.0.0.mod":  []byte("module example.test/m\n"),
		"/go/example.test/m/@v/v1.0.0.zip":  zipped(map[string]string{"example.test/m@v1.0.0/m.go": "package m\n"}),
		"/py/simple/w/":                     []byte(`<!DOCTYPE html><a href="../../files/w-1.0-py3-none-any.whl">w</a>`),
		"/py/files/w-1.0-py3-none-any.whl": zipped(map[string]string{
			"w-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: w\nVersion: 1.0\n", "w-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\n",
		}),
	} {
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(content) })
	}
	return mux
}

// byName returns a server's URL in a form for which Go uses a proxy, as it does not for localhost or
// 127.0.0.1.
func byName(s *server) string { return strings.Replace(s.URL, "127.0.0.1", "localhost.", 1) }

const (
	npmCI      = "npm ci --fetch-retries=0 && ls node_modules/p2"
	goDownload = "GOFLAGS=-modcacherw go mod download -json example.test/m@v1.0.0"
)

func TestPackageToolsUseATunnel(t *testing.T) {
	need(t, "npm", "go")
	g := newFixture(t)
	packages := npmtest.New(3)
	s := g.serve(mirror(packages))
	g.configure("env: {GOSUMDB: 'off', GOPROXY: '"+byName(s)+"/go', npm_config_registry: '"+s.URL+"/npm'}", private)
	expect.OK(t, packages.WriteProject(g.Workspace, s.URL+"/npm"))
	g.Start()
	id := g.submit(npmCI, goDownload)
	g.approve(g.question(id), "run") // for 127.0.0.1
	g.approve(g.question(id), "run") // for localhost
	expect.Contains(t, g.output(id), "added 3 packages", "7.js", `"Sum": "h1:`)
}

func TestPackages(t *testing.T) {
	need(t, "npm", "go", "python3")
	g := newFixture(t)
	packages := npmtest.New(3)
	routes := mirror(packages)
	s, files, other := g.serve(routes), g.serve(packages), g.serve(echo)
	routes.Handle("/npm/p1", http.RedirectHandler(files.URL+"/p1", http.StatusFound))
	g.configure(rules(allow("@packages")), private)
	g.write("../home/.npmrc", "registry="+s.URL+"/npm/\n")
	g.write("../home/.config/pip/pip.conf", "[global]\nindex-url = "+s.URL+"/py/simple\n")
	// A variable outranks any registry that this machine's own config names.
	g.Env = append(g.Env, "GOPROXY="+byName(s)+"/go", "GOSUMDB=off", "PIP_CONFIG_FILE="+filepath.Join(g.Dir, "home/.config/pip/pip.conf"))
	for _, name := range []string{".npmrc", "../.npmrc"} { // the second is in the gateway's working folder
		g.write(name, "registry="+other.URL+"\n")
	}
	expect.OK(t, packages.WriteProject(g.Workspace, s.URL+"/npm"))
	g.Start()
	expect.Contains(t, g.unasked(npmCI, goDownload), "added 3 packages", "7.js", `"Sum": "h1:`)
	expect.Equal(t, "the redirect", files.seen.String(), "GET /p1 \n")
	if exec.Command("python3", "-c", "import pip").Run() == nil {
		expect.Contains(t, g.unasked("python3 -m pip download --disable-pip-version-check w"), "Successfully downloaded w")
	}
	for _, request := range []string{"-X PUT -d a " + s.URL + "/npm/p0", "-X GET -d a " + s.URL + "/npm/p0", s.URL + "/admin", files.URL + "/p2", other.URL} {
		g.denied(curl + request)
	}
	expect.Lacks(t, s.seen.String(), "PUT", "POST", "/admin")
}

// fetchPy checks certificates as Python 3.13 does by default.
const fetchPy = `
import importlib.util, os, ssl, sys, urllib.request
headers = {"Authorization": os.environ["TOKEN"]}
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT
for url in sys.argv[1:]:
    print(urllib.request.urlopen(urllib.request.Request(url + "/urllib", headers=headers), context=context).read())
    if importlib.util.find_spec("requests"):
        import requests
        requests.get(url + "/requests", headers=headers).raise_for_status()
print("done")
`

func TestPythonTrustsTheProxy(t *testing.T) {
	need(t, "python3")
	g := newFixture(t)
	s := g.serve(echo)
	named := strings.Replace(s.host, "127.0.0.1", "localhost", 1)
	g.start("secrets: {TOKEN: {value: " + value + ", hosts: ['" + s.host + "', '" + named + "']}}")
	expect.OK(t, os.WriteFile(filepath.Join(g.Workspace, "fetch.py"), []byte(fetchPy), 0o600))
	expect.Contains(t, g.unasked("python3 fetch.py "+s.URL+" https://"+named), "done")
	expect.Equal(t, "requests with the value", strings.Count(s.seen.String(), "GET /urllib "+value), 2)
}
