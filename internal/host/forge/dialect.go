package forge

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"
)

// dialect is all that differs between the forges.
type dialect struct {
	usualAPI  string
	apiSuffix string // of a server of one's own
	gitUser   string
	project   func(Repo) string
	// requests follows the project's path.
	requests string
	// find is the query for the open request from a branch.
	find   func(r Repo, head string) url.Values
	body   func(Request) any
	update string // the method that rewrites a request
	// These are a request's fields for its page, and for its number in the project.
	webURL, number string
}

type gitHubRequest struct {
	Head  string `json:"head,omitempty"`
	Base  string `json:"base"`
	Title string `json:"title"`
	Body  string `json:"body"`
}

var gitHub = dialect{
	usualAPI: "https://api.github.com", apiSuffix: "/api/v3", gitUser: "x-access-token", requests: "/pulls",
	update: http.MethodPatch, webURL: "html_url", number: "number",
	project: func(r Repo) string { return "/repos/" + r.Path() },
	find: func(r Repo, head string) url.Values {
		return url.Values{"state": {"open"}, "head": {r.Org + ":" + head}}
	},
	body: func(r Request) any { return gitHubRequest(r) },
}

type gitLabRequest struct {
	Head  string `json:"source_branch,omitempty"`
	Base  string `json:"target_branch"`
	Title string `json:"title"`
	Body  string `json:"description"`
}

var gitLab = dialect{
	usualAPI: "https://gitlab.com/api/v4", apiSuffix: "/api/v4", gitUser: "oauth2", requests: "/merge_requests",
	update: http.MethodPut, webURL: "web_url", number: "iid",
	project: func(r Repo) string { return "/projects/" + url.PathEscape(r.Path()) },
	find:    func(_ Repo, head string) url.Values { return url.Values{"state": {"opened"}, "source_branch": {head}} },
	body:    func(r Request) any { return gitLabRequest(r) },
}

var (
	mention = regexp.MustCompile(`(^|[^\w])@\w`)
	order   = regexp.MustCompile(`(?m)^[ \t]*/\w`)
)

// Inert keeps an agent's words from acting with the token's rights. GitLab obeys
// a line such as /merge, as do many bots, and an @ calls on people.
func Inert(text string) string {
	const noWidth = "\u200b"
	text = strings.ReplaceAll(text, "\r", "") // as GitLab does before it looks for orders
	text = mention.ReplaceAllStringFunc(text, func(s string) string { return strings.ReplaceAll(s, "@", "@"+noWidth) })
	return order.ReplaceAllStringFunc(text, func(s string) string { return strings.Replace(s, "/", noWidth+"/", 1) })
}
