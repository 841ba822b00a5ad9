package forge

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/tidwall/gjson"

	"reins/internal/base/pattern"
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
	updateMethod string // the HTTP method that edits a pull request
	// body converts a Request to the forge's own type.
	body func(Request) any
	// These name the JSON fields of a pull request in a response.
	urlField, numberField string
	// lacksHead reports whether an error's body says that the source branch does not exist.
	lacksHead func(body gjson.Result) bool
}

type gitHubRequest struct {
	Head  string `json:"head,omitempty"`
	Base  string `json:"base"`
	Title string `json:"title"`
	Body  string `json:"body"`
}

type gitLabRequest struct {
	Head  string `json:"source_branch,omitempty"`
	Base  string `json:"target_branch"`
	Title string `json:"title"`
	Body  string `json:"description"`
}

var gitHub = dialect{
	defaultAPIURL: "https://api.github.com", apiSuffix: "/api/v3", gitUser: "x-access-token", requestsPath: "/pulls",
	updateMethod: http.MethodPatch, urlField: "html_url", numberField: "number",
	body:        func(r Request) any { return gitHubRequest(r) },
	projectPath: func(r Repo) string { return "/repos/" + r.Path() },
	findQuery: func(r Repo, head string) url.Values {
		return url.Values{"state": {"open"}, "head": {r.Org + ":" + head}}
	},
	lacksHead: func(body gjson.Result) bool { return body.Get(`errors.#(field=="head").code`).Str == "invalid" },
}

var gitLab = dialect{
	defaultAPIURL: "https://gitlab.com/api/v4", apiSuffix: "/api/v4", gitUser: "oauth2", requestsPath: "/merge_requests",
	updateMethod: http.MethodPut, urlField: "web_url", numberField: "iid",
	body:        func(r Request) any { return gitLabRequest(r) },
	projectPath: func(r Repo) string { return "/projects/" + url.PathEscape(r.Path()) },
	findQuery:   func(_ Repo, head string) url.Values { return url.Values{"state": {"opened"}, "source_branch": {head}} },
	lacksHead: func(body gjson.Result) bool {
		return strings.Contains(body.Get("message.source_branch").Raw, "does not exist")
	},
}

var (
	mentionPattern      = pattern.Lazy(`(^|[^\w])@\w`)
	slashCommandPattern = pattern.Lazy(`(?m)^[ \t]*/\w`)
)

// EscapeCommands disables mentions and slash commands in an agent's text by inserting zero-width
// spaces. The text is posted with the token's rights: GitLab and many bots obey a line such as
// /merge, and an @name notifies people.
func EscapeCommands(text string) string {
	const zeroWidthSpace = "\u200b"
	text = strings.ReplaceAll(text, "\r", "") // GitLab also does this before it looks for commands
	text = mentionPattern().ReplaceAllStringFunc(text, func(s string) string { return strings.ReplaceAll(s, "@", "@"+zeroWidthSpace) })
	return slashCommandPattern().ReplaceAllStringFunc(text, func(s string) string { return strings.Replace(s, "/", zeroWidthSpace+"/", 1) })
}
