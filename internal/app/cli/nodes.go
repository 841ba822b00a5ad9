package cli

import "reins/client"

type nodesCmd struct{}

func (nodesCmd) Run(e *env, c *client.Client) error {
	list, err := c.Nodes(e.ctx)
	if err != nil {
		return err
	}
	t := table{headings: "NAME\tROLE\tVERSION\tJOINED", empty: "no nodes"}
	for _, n := range list.Nodes {
		t.add(n.Name, map[bool]string{true: "leader", false: "member"}[n.Leads], n.Version, formatTime(n.JoinedAt))
	}
	return e.showTable(list, t)
}
