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
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"reins/internal/testkit/expect"
)

const forgeToken = "forge-token-0f9e8d7c6b5a"

// forge fakes GitHub and GitLab for the repository acme/app, which real git serves.
type forge struct {
	url, repo string
	revoked   atomic.Bool // git refuses the token

	mu       sync.Mutex
	requests []pullRequest
	// loseAnswers is how many more pull requests are opened without a response being sent.
	loseAnswers int
}

type pullRequest struct{ Head, Base, Title, Body string }

func git(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.Command("git", append([]string{"-c", "user.name=Test", "-c", "user.email=test@example.com"}, args...)...)
	cmd.Dir = dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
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
	expect.OK(t, err)
	root := t.TempDir()
	f := &forge{repo: filepath.Join(root, "acme", "app.git")}
	git(t, root, "init", "-q", "--bare", "-b", "trunk", f.repo)
	backend := &cgi.Handler{Path: program, Args: []string{"http-backend"},
		Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=reins"}}

	mux := http.NewServeMux()
	mux.HandleFunc("/acme/app.git/", func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != forgeToken || f.revoked.Load() {
			http.Error(w, "who are you?", http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(w, r)
	})
	for path, api := range map[string]http.HandlerFunc{
		"/api/v3/repos/acme/app/pulls": f.api(t, [6]string{"head", "base", "title", "body", "html_url", "number"}, "acme:",
			"open", http.MethodPatch),
		"/api/v4/projects/acme%2Fapp/merge_requests": f.api(t,
			[6]string{"source_branch", "target_branch", "title", "description", "web_url", "iid"}, "", "opened", http.MethodPut),
	} {
		mux.HandleFunc(path, api)
		mux.HandleFunc(path+"/{number}", api)
	}
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	f.url = server.URL
	return f
}

// api serves one forge's pull requests, with that forge's field names. Unlike a real forge it opens
// a second request for the same branch, so that tests can detect duplicates.
func (f *forge) api(t *testing.T, names [6]string, owner, open, update string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		defer f.mu.Unlock()
		link := func(i int) map[string]any {
			return map[string]any{names[4]: fmt.Sprint("https://forge.example/acme/app/", i+1), names[5]: i + 1}
		}
		number, _ := strconv.Atoi(r.PathValue("number"))
		hasBranch := func(name string) bool { return git(t, f.repo, "branch", "--list", name) != "" }
		var fields map[string]string
		switch {
		case r.Header.Get("Authorization") != "Bearer "+forgeToken:
			http.Error(w, `{"message":"Bad credentials"}`, http.StatusUnauthorized)
		case r.Method == http.MethodGet:
			found := []map[string]any{}
			if owner == "" { // with no owner in the query, a fork's branch of that name is found too
				found = append(found, map[string]any{"iid": 99, "web_url": "https://forge.example/fork", "source_project_id": 2, "target_project_id": 1})
			}
			for i, p := range f.requests {
				if r.FormValue(names[0]) == owner+p.Head && r.FormValue("state") == open {
					found = append(found, link(i))
				}
			}
			_ = json.NewEncoder(w).Encode(found)
		case r.Method == update && number > 0 && number <= len(f.requests) && json.NewDecoder(r.Body).Decode(&fields) == nil:
			f.requests[number-1] = pullRequest{f.requests[number-1].Head, fields[names[1]], fields[names[2]], fields[names[3]]}
			_ = json.NewEncoder(w).Encode(link(number - 1))
		case number != 0:
			http.NotFound(w, r)
		case json.NewDecoder(r.Body).Decode(&fields) != nil, fields["title"] == "", !hasBranch(fields[names[0]]), !hasBranch(fields[names[1]]):
			http.Error(w, `{"message":"Validation Failed"}`, http.StatusUnprocessableEntity)
		default:
			f.requests = append(f.requests, pullRequest{fields[names[0]], fields[names[1]], fields[names[2]], fields[names[3]]})
			f.loseAnswers--
			if f.loseAnswers >= 0 {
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
	return slices.Clone(f.requests)
}

func (f *forge) config(name string) string {
	return fmt.Sprintf("forges:\n  %s: {token: %s, api_url: %q}\n", name, forgeToken,
		f.url+map[string]string{"github": "/api/v3", "gitlab": "/api/v4"}[name])
}
