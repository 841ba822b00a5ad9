package forge

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"
)

// dialect holds the differences between the GitHub and GitLab APIs.
type dialect struct {
	defaultAPIURL string
	apiSuffix     string // the API's path on a self-hosted server
	gitUser       string
	projectPath   func(Repo) string
	// requestsPath is appended to the project's path to reach its pull requests.
	requestsPath string
	// findQuery selects the open pull request whose source branch is head.
	findQuery    func(r Repo, head string) url.Values
	body         func(Request) any
	updateMethod string // the HTTP method that edits a pull request
	// urlField and numberField name the JSON fields that hold a pull request's web page and number.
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

// Inert disables mentions and slash commands in an agent's text by inserting zero-width spaces. The
// text is posted with the token's rights: GitLab and many bots obey a line such as /merge, and an
// @name notifies people.
func Inert(text string) string {
	const zeroWidthSpace = "\u200b"
	text = strings.ReplaceAll(text, "\r", "") // GitLab also does this before it looks for commands
	text = mentionPattern.ReplaceAllStringFunc(text, func(s string) string { return strings.ReplaceAll(s, "@", "@"+zeroWidthSpace) })
	return slashCommandPattern.ReplaceAllStringFunc(text, func(s string) string { return strings.Replace(s, "/", zeroWidthSpace+"/", 1) })
}
