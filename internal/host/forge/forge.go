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
	"regexp"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"reins/internal/base/retry"
	"reins/internal/base/wake"
	"reins/internal/core/run"
)

// API is a kind of forge.
type API string

// The kinds.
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
	// GitURL is what repositories' paths follow. By default it goes with APIURL.
	GitURL string `json:"git_url"`
}

// Repo names a repository.
type Repo struct {
	Provider string `json:"provider"`
	Org      string `json:"org"`
	Repo     string `json:"repo"`
}

var repoName = regexp.MustCompile(`^([\w.-]{1,64})/([\w./-]{1,256})/([\w.-]{1,128})$`)

// ParseRepo reads provider/org/name.
func ParseRepo(text string) (Repo, bool) {
	parts := repoName.FindStringSubmatch(text)
	if parts == nil || strings.Contains(text, "..") {
		return Repo{}, false
	}
	return Repo{Provider: parts[1], Org: parts[2], Repo: parts[3]}, true
}

// Path is the repository's path on its forge.
func (r Repo) Path() string { return r.Org + "/" + r.Repo }

// Forge is a forge that can be called.
type Forge struct {
	Settings
	dialect
	name, userAgent string
}

// New checks a forge's settings, with a run.FieldError. It contacts nothing.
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
	f.APIURL = strings.TrimRight(cmp.Or(s.APIURL, f.usualAPI), "/")
	beside := strings.Replace(strings.TrimSuffix(f.APIURL, f.apiSuffix), "://api.", "://", 1)
	f.GitURL = strings.TrimRight(cmp.Or(s.GitURL, beside), "/")
	for _, setting := range [][2]string{{"api_url", f.APIURL}, {"git_url", f.GitURL}} {
		if u, err := url.Parse(setting[1]); err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" || u.User != nil {
			return nil, run.BadField(setting[0], "must be an https:// or http:// URL, with no user name")
		}
	}
	return f, nil
}

// Remote returns where a repository is pushed to, and the header that lets that in.
func (f *Forge) Remote(r Repo) (address, header string) {
	return f.GitURL + "/" + r.Path() + ".git", "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(f.gitUser+":"+f.Token))
}

// Request asks for one branch to be merged into another.
type Request struct {
	Head, Base, Title, Body string
}

// tries bounds the attempts at opening one request.
const tries = 4

var backoff = retry.Backoff{Min: 500 * time.Millisecond, Max: time.Minute}

// Open opens the pull request for a branch or, if one is open, rewrites it, and
// returns its address.
func (f *Forge) Open(ctx context.Context, r Repo, req Request) (string, error) {
	for try := 0; ; try++ {
		doc, err := f.put(ctx, r, req)
		address := doc.Get(f.webURL).Str
		if err == nil && (!strings.HasPrefix(address, "http") || run.CheckName("", address, 1024) != nil) {
			return "", fmt.Errorf("%s gave no address for the pull request: check forges.%[1]s.api_url", f.name)
		}
		refused, ok := errors.AsType[*refusal](err)
		if err == nil || try == tries-1 || ok && !refused.passing() {
			return address, err
		}
		wait := backoff.Delay(try)
		if ok {
			wait = max(wait, min(refused.wait, backoff.Max))
		}
		if err := wake.After(ctx, wait, nil); err != nil {
			return "", err
		}
	}
}

// put is one attempt. It looks first, so that a request whose answer was lost is not made again.
func (f *Forge) put(ctx context.Context, r Repo, req Request) (gjson.Result, error) {
	path := f.project(r) + f.requests
	list, err := f.call(ctx, http.MethodGet, path+"?"+f.find(r, req.Head).Encode(), nil)
	if err != nil {
		return list, err
	}
	for _, open := range list.Array() {
		// GitLab also lists the requests from forks' branches of that name.
		if open.Get("source_project_id").Int() == open.Get("target_project_id").Int() {
			req.Head = ""
			return f.call(ctx, f.update, fmt.Sprint(path, "/", open.Get(f.number).Int()), f.body(req))
		}
	}
	return f.call(ctx, http.MethodPost, path, f.body(req))
}

type refusal struct {
	forge, said string
	status      int
	wait        time.Duration
}

func (r *refusal) Error() string {
	text := fmt.Sprintf("%s answered %d: %s", r.forge, r.status, r.said)
	if r.status == http.StatusUnauthorized || r.status == http.StatusForbidden || r.status == http.StatusNotFound {
		text += fmt.Sprintf(" (check the agent's repo, and what forges.%s.token may do)", r.forge)
	}
	return text
}

func (r *refusal) passing() bool {
	return r.status >= 500 || r.status == http.StatusTooManyRequests || r.wait > 0 || strings.Contains(r.said, "already exists")
}

// The client follows no redirect, which could take the token elsewhere.
var client = &http.Client{Timeout: 30 * time.Second, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

func (f *Forge) call(ctx context.Context, method, path string, body any) (doc gjson.Result, err error) {
	var payload []byte
	if body != nil {
		payload = run.JSON(body)
	}
	req, err := http.NewRequestWithContext(ctx, method, f.APIURL+path, bytes.NewReader(payload))
	if err != nil {
		return doc, err
	}
	req.Header = http.Header{"Authorization": {"Bearer " + f.Token}, "Accept": {"application/json"}, "Content-Type": {"application/json"}, "User-Agent": {f.userAgent}}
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
	said := strings.Join(strings.Fields(doc.Get("message").String()+" "+doc.Get("errors").Raw+doc.Get("error").Str), " ")
	return gjson.Result{}, &refusal{forge: f.name, said: run.Clip(said, 300), status: resp.StatusCode, wait: retry.After(resp.Header)}
}
