package forge

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"
)

// dialect is all that differs between the forges.
type dialect struct {
	defaultAPIURL string
	apiSuffix     string // of a server of one's own
	gitUser       string
	projectPath   func(Repo) string
	// requestsPath follows the project's path.
	requestsPath string
	// findQuery is the query for the open request from a branch.
	findQuery    func(r Repo, head string) url.Values
	body         func(Request) any
	updateMethod string // the method that rewrites a request
	// These are a request's fields for its page, and for its number in the project.
	urlField, numberField string
}

type gitHubRequest struct {
	Head  string `json:"head,omitempty"`
	Base  string `json:"base"`
	Title string `json:"title"`
	Body  string `json:"body"`
}

var gitHub = dialect{
	defaultAPIURL: "https://api.github.com", apiSuffix: "/api/v3", gitUser: "x-access-token", requestsPath: "/pulls",
	updateMethod: http.MethodPatch, urlField: "html_url", numberField: "number",
	projectPath: func(r Repo) string { return "/repos/" + r.Path() },
	findQuery: func(r Repo, head string) url.Values {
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
	defaultAPIURL: "https://gitlab.com/api/v4", apiSuffix: "/api/v4", gitUser: "oauth2", requestsPath: "/merge_requests",
	updateMethod: http.MethodPut, urlField: "web_url", numberField: "iid",
	projectPath: func(r Repo) string { return "/projects/" + url.PathEscape(r.Path()) },
	findQuery:   func(_ Repo, head string) url.Values { return url.Values{"state": {"opened"}, "source_branch": {head}} },
	body:        func(r Request) any { return gitLabRequest(r) },
}

var (
	mentionPattern      = regexp.MustCompile(`(^|[^\w])@\w`)
	slashCommandPattern = regexp.MustCompile(`(?m)^[ \t]*/\w`)
)

// Inert keeps an agent's words from acting with the token's rights. GitLab obeys
// a line such as /merge, as do many bots, and an @ calls on people.
func Inert(text string) string {
	const zeroWidthSpace = "\u200b"
	text = strings.ReplaceAll(text, "\r", "") // as GitLab does before it looks for orders
	text = mentionPattern.ReplaceAllStringFunc(text, func(s string) string { return strings.ReplaceAll(s, "@", "@"+zeroWidthSpace) })
	return slashCommandPattern.ReplaceAllStringFunc(text, func(s string) string { return strings.Replace(s, "/", zeroWidthSpace+"/", 1) })
}
