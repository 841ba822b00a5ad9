package cli

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"reins/client"
	"reins/internal/core/run"
)

type usageCmd struct {
	By    []string `help:"Sum by any of day, agent and model." default:"day,agent,model" enum:"day,agent,model"`
	Agent string   `help:"Only this agent's." placeholder:"ID"`
	Since string   `help:"The first day, in UTC. Default: 30 days ago." placeholder:"DATE"`
	Until string   `help:"The last day." placeholder:"DATE"`
}

func (cmd usageCmd) Run(e *env, c *client.Client) error {
	query := client.UsageQuery{Page: client.Page{Limit: 500}, Agent: cmd.Agent, Since: cmd.Since, Until: cmd.Until}
	if cmd.Since == "" && cmd.Until == "" {
		query.Since = time.Now().UTC().AddDate(0, 0, -30).Format(time.DateOnly)
	}
	rows := []client.Spend{}
	total := client.Spend{Day: "total"}
	for more := true; more; more = query.Cursor != "" {
		page, err := c.Usage(e.ctx, query)
		if err != nil {
			return err
		}
		for _, s := range page.Usage {
			key := cmd.groupKey(s)
			i := slices.IndexFunc(rows, func(row client.Spend) bool { return cmd.groupKey(row) == key })
			if i < 0 {
				i = len(rows)
				rows = append(rows, key)
			}
			addSpend(&rows[i], s)
			addSpend(&total, s)
		}
		query.Cursor = page.NextCursor
	}
	return e.show(client.UsageList{Usage: rows}, func() {
		if len(rows) > 1 {
			rows = append(rows, total)
		}
		table(e, rows, "", "nothing was spent in that time", "DAY\tAGENT\tMODEL\tCALLS\tINPUT\tCACHED\tOUTPUT\tCOST", func(s client.Spend) []string {
			count := func(n int64) string { return strconv.FormatInt(n, 10) }
			return []string{s.Day, s.Agent, strings.Trim(s.Model.Provider+"/"+s.Model.Name, "/"), count(s.Calls), count(s.InputTokens), count(s.CacheReadTokens + s.CacheWriteTokens), count(s.OutputTokens), formatUSD(s.CostUSD)}
		})
	})
}

// groupKey returns an empty row with the columns that sums are kept by.
func (cmd usageCmd) groupKey(s client.Spend) (key client.Spend) {
	if slices.Contains(cmd.By, "day") {
		key.Day = s.Day
	}
	if slices.Contains(cmd.By, "agent") {
		key.Agent = s.Agent
	}
	if slices.Contains(cmd.By, "model") {
		key.Model = s.Model
	}
	return key
}

func addSpend(sum *client.Spend, s client.Spend) {
	sum.Calls += s.Calls
	sum.Usage = client.Usage(run.Usage(sum.Usage).Add(run.Usage(s.Usage)))
}
