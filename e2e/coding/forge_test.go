package coding

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

const forgeToken = "forge-token-0f9e8d7c6b5a"

// forge is GitHub and GitLab for the repository acme/app, which real git serves.
type forge struct {
	url, repo string

	mu       sync.Mutex
	requests []pullRequest
	// loseAnswers is how many requests are opened with no answer.
	loseAnswers int
}

type pullRequest struct{ Head, Base, Title, Body string }

func git(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.Command("git", append([]string{"-c", "user.name=Test", "-c", "user.email=test@example.com"}, args...)...)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("git %q: %v: %s", args, err, out)
	}
	return strings.TrimSuffix(string(out), "\n")
}

func newForge(t *testing.T) *forge {
	program, err := exec.LookPath("git")
	if err != nil && os.Getenv("CI") == "" {
		t.Skip("git is not installed")
	}
	check(t, err)
	root := t.TempDir()
	f := &forge{repo: filepath.Join(root, "acme", "app.git")}
	git(t, root, "init", "-q", "--bare", "-b", "trunk", f.repo)
	backend := &cgi.Handler{Path: program, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=reins"}}

	mux := http.NewServeMux()
	mux.HandleFunc("/acme/app.git/", func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != forgeToken {
			http.Error(w, "who are you?", http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(w, r)
	})
	mux.HandleFunc("GET /api/v3/repos/acme/app", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, `{"default_branch":"trunk"}`) })
	mux.HandleFunc("/api/v3/repos/acme/app/pulls", f.api(t, [5]string{"head", "base", "title", "body", "html_url"}, "acme:", "open"))
	mux.HandleFunc("/api/v4/projects/acme%2Fapp/merge_requests", f.api(t, [5]string{"source_branch", "target_branch", "title", "description", "web_url"}, "", "opened"))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	f.url = server.URL
	return f
}

// api serves one forge's list of requests, by its names for their fields. Unlike
// the real ones it would open a second for one branch, so that a test sees it.
func (f *forge) api(t *testing.T, names [5]string, owner, open string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		defer f.mu.Unlock()
		link := func(i int) map[string]string {
			return map[string]string{names[4]: fmt.Sprint("https://forge.example/acme/app/", i+1)}
		}
		var fields map[string]string
		switch {
		case r.Header.Get("Authorization") != "Bearer "+forgeToken:
			http.Error(w, `{"message":"Bad credentials"}`, http.StatusUnauthorized)
		case r.Method == http.MethodGet:
			found := []map[string]string{}
			for i, p := range f.requests {
				if r.FormValue(names[0]) == owner+p.Head && r.FormValue("state") == open {
					found = append(found, link(i))
				}
			}
			_ = json.NewEncoder(w).Encode(found)
		case json.NewDecoder(r.Body).Decode(&fields) != nil || fields["title"] == "" || git(t, f.repo, "branch", "--list", fields[names[0]]) == "" || git(t, f.repo, "branch", "--list", fields[names[1]]) == "":
			http.Error(w, `{"message":"Validation Failed"}`, http.StatusUnprocessableEntity)
		default:
			f.requests = append(f.requests, pullRequest{fields[names[0]], fields[names[1]], fields[names[2]], fields[names[3]]})
			if f.loseAnswers--; f.loseAnswers >= 0 {
				panic(http.ErrAbortHandler)
			}
			w.WriteHeader(http.StatusCreated)
			_ = json.NewEncoder(w).Encode(link(len(f.requests) - 1))
		}
	}
}

func (f *forge) opened() []pullRequest {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.requests
}

func (f *forge) config(name string) string {
	return fmt.Sprintf("forges:\n  %s: {token: %s, api_url: %q}\n", name, forgeToken, f.url+map[string]string{"github": "/api/v3", "gitlab": "/api/v4"}[name])
}
