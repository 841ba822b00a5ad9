package tool

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"reins/internal/agent/search"
	"reins/internal/core/run"
)

var webSearch = toolSpec("web_search", "Search the web.",
	required("query", "string", ""),
	optional("count", "integer", "5 by default"),
	optional("within", "string", "the past day, week, month or year"))

type webSearchInput struct {
	Query  string     `json:"query"`
	Count  lenientInt `json:"count"`
	Within string     `json:"within"`
}

// WebSearch returns the tool that searches the web. sanitize is the leak check.
func WebSearch(service search.Client, sanitize func(context.Context, string) (string, error)) Tool {
	return newTool(webSearch, true, func(in webSearchInput) (Plan, error) {
		within := strings.TrimPrefix(strings.ToLower(in.Within), "past ")
		q := search.Query{Text: strings.TrimSpace(in.Query), Count: cmp.Or(int(in.Count), 5), Within: within}
		if q.Text == "" || utf8.RuneCountInString(q.Text) > search.MaxQuery {
			return Plan{}, fmt.Errorf("query must have 1 to %d characters", search.MaxQuery)
		} else if q.Within != "" && !slices.Contains(search.Periods, q.Within) {
			return Plan{}, fmt.Errorf("within must be %s", run.Choices(search.Periods))
		}
		return Plan{
			// The operator agreed to searches by configuring the service.
			Intent: run.Intent{Action: run.ActionSearchWeb, AllowByDefault: true, Summary: "search the web for " + q.Text},
			Do: func(ctx context.Context) (_ string, err error) {
				q.Text, err = sanitize(ctx, q.Text)
				if err != nil {
					return "", err
				}
				hits, err := service.Search(ctx, q)
				var found []string
				for _, h := range hits {
					found = append(found, strings.TrimSpace(h.Title+"\n"+strings.TrimSpace(h.URL+" "+h.Date)+"\n"+h.Snippet))
				}
				return cmp.Or(strings.Join(found, "\n\n"), "Nothing was found."), err
			},
		}, nil
	})
}
