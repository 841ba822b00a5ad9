// Package forge opens pull requests on GitHub and merge requests on GitLab.
package forge

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"reins/internal/base/pattern"
	"reins/internal/base/retry"
	"reins/internal/base/wake"
	"reins/internal/core/run"
)

// API is a kind of forge.
type API string

// The supported kinds of forge.
const (
	GitHub API = "github"
	GitLab API = "gitlab"
)

// Settings describe a forge. Its name in the config is the first part of an agent's repo.
type Settings struct {
	// API may be left out if the forge's name is github or gitlab.
	API    API    `json:"api"`
	Token  string `json:"token"`
	APIURL string `json:"api_url"`
	// GitURL is the base URL of the repositories. By default it is derived from APIURL.
	GitURL string `json:"git_url"`
}

// Repo names a repository.
type Repo struct {
	Provider string `json:"provider"`
	Org      string `json:"org"`
	Repo     string `json:"repo"`
}

var (
	providerName = pattern.New(`[\w.-]+`, 1, 64)
	orgName      = pattern.New(`[\w./-]+`, 1, 256)
	repoName     = pattern.New(`[\w.-]+`, 1, 128)
)

// ParseRepo parses provider/org/name. The org may contain slashes, as GitLab's subgroups do.
func ParseRepo(text string) (Repo, bool) {
	provider, rest, _ := strings.Cut(text, "/")
	org, name := path.Split(rest)
	org = strings.TrimSuffix(org, "/")
	if !providerName.Match(provider) || !orgName.Match(org) || !repoName.Match(name) || strings.Contains(text, "..") {
		return Repo{}, false
	}
	return Repo{Provider: provider, Org: org, Repo: name}, true
}

// Path is the repository's path on its forge.
func (r Repo) Path() string { return r.Org + "/" + r.Repo }

// Forge is a client for one GitHub or GitLab server.
type Forge struct {
	Settings
	dialect
	name, userAgent string
}

// New returns a client, or a run.FieldError if the settings are invalid. It makes no request.
func New(name string, s Settings, userAgent string) (*Forge, error) {
	f := &Forge{Settings: s, name: name, userAgent: userAgent}
	f.API = cmp.Or(s.API, API(name))
	switch f.API {
	case GitHub:
		f.dialect = gitHub
	case GitLab:
		f.dialect = gitLab
	default:
		return nil, run.BadField("api", "must be github or gitlab")
	}
	f.Token = strings.TrimSpace(s.Token)
	if f.Token == "" || run.CheckName("", f.Token, 4096) != nil {
		return nil, run.BadField("token", "must be a token that may push branches and open pull requests")
	}
	f.APIURL = strings.TrimRight(cmp.Or(s.APIURL, f.defaultAPIURL), "/")
	defaultGitURL := strings.Replace(strings.TrimSuffix(f.APIURL, f.apiSuffix), "://api.", "://", 1)
	f.GitURL = strings.TrimRight(cmp.Or(s.GitURL, defaultGitURL), "/")
	for _, setting := range [][2]string{{"api_url", f.APIURL}, {"git_url", f.GitURL}} {
		if u, err := url.Parse(setting[1]); err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" || u.User != nil {
			return nil, run.BadField(setting[0], "must be an https:// or http:// URL, with no user name")
		}
	}
	return f, nil
}

// Remote returns a repository's git URL, and the HTTP header that authenticates to it.
func (f *Forge) Remote(r Repo) (address, header string) {
	return f.GitURL + "/" + r.Path() + ".git", "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(f.gitUser+":"+f.Token))
}

// Request asks for one branch to be merged into another.
type Request struct {
	Head, Base, Title, Body string
}

const (
	maxFailures = 4
	// maxWait bounds both the wait for a forge to see a pushed branch, and a wait that it asks for.
	maxWait = time.Minute
)

var backoff = retry.Backoff{Min: 500 * time.Millisecond, Max: 8 * time.Second}

// Open opens a pull request for a branch that has just been pushed, or updates the one that is
// already open, and returns its address. It retries temporary failures. A forge's API can take over
// half a minute to see a pushed branch, so that refusal does not count as a failure until maxWait.
func (f *Forge) Open(ctx context.Context, r Repo, req Request) (string, error) {
	start := time.Now()
	failures := 0
	for attempt := 0; ; attempt++ {
		doc, err := f.createOrUpdate(ctx, r, req)
		if err == nil {
			return f.addressOf(doc)
		}
		wait := backoff.Delay(attempt)
		apiErr, answered := errors.AsType[*apiError](err)
		if answered {
			wait = max(wait, apiErr.retryAfter)
		}
		if !answered || !apiErr.branchUnseen {
			failures++
		} else if time.Since(start) >= maxWait {
			return "", fmt.Errorf("%w (it has not seen the branch %s a minute after the push: ask again later)", err, req.Head)
		}
		if failures == maxFailures || answered && !apiErr.retryable() {
			return "", err
		}
		if err := wake.Sleep(ctx, wait, nil); err != nil {
			return "", err
		}
	}
}

func (f *Forge) addressOf(pullRequest gjson.Result) (string, error) {
	address := pullRequest.Get(f.urlField).Str
	if !strings.HasPrefix(address, "http") || run.CheckName("", address, 1024) != nil {
		return "", fmt.Errorf("%s gave no address for the pull request: check forges.%[1]s.api_url", f.name)
	}
	return address, nil
}

// createOrUpdate makes one attempt. It looks for an open pull request first, so that a retry after
// a lost response does not create a duplicate.
func (f *Forge) createOrUpdate(ctx context.Context, r Repo, req Request) (gjson.Result, error) {
	path := f.projectPath(r) + f.requestsPath
	list, err := f.call(ctx, http.MethodGet, path+"?"+f.findQuery(r, req.Head).Encode(), nil)
	if err != nil {
		return list, err
	}
	for _, open := range list.Array() {
		// GitLab also lists merge requests from forks that have a branch of the same name.
		if open.Get("source_project_id").Int() == open.Get("target_project_id").Int() {
			req.Head = "" // an update cannot change the source branch
			return f.call(ctx, f.updateMethod, fmt.Sprint(path, "/", open.Get(f.numberField).Int()), f.body(req))
		}
	}
	return f.call(ctx, http.MethodPost, path, f.body(req))
}

// The client follows no redirects, because a redirect could send the token to another host.
var client = &http.Client{
	Timeout:       30 * time.Second,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

func (f *Forge) call(ctx context.Context, method, path string, body any) (doc gjson.Result, err error) {
	var payload []byte
	if body != nil {
		payload = run.JSON(body)
	}
	req, err := http.NewRequestWithContext(ctx, method, f.APIURL+path, bytes.NewReader(payload))
	if err != nil {
		return doc, err
	}
	req.Header = http.Header{"Accept": {"application/json"}, "Content-Type": {"application/json"}, "User-Agent": {f.userAgent}}
	req.Header.Set("Authorization", "Bearer "+f.Token)
	resp, err := client.Do(req)
	if err != nil {
		return doc, err
	}
	defer func() { _ = resp.Body.Close() }()
	data, err := io.ReadAll(io.LimitReader(resp.Body, 4<<20))
	doc = gjson.ParseBytes(data)
	if resp.StatusCode/100 == 2 {
		return doc, err
	}
	return gjson.Result{}, f.newAPIError(resp, doc)
}
