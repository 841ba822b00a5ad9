package cli

import "reins/client"

type nodesCmd struct{}

func (nodesCmd) Run(e *env, c *client.Client) error {
	list, err := c.Nodes(e.ctx)
	if err != nil {
		return err
	}
	return e.show(list, func() {
		table(e, list.Nodes, "", "no nodes", "NAME\tROLE\tVERSION\tJOINED", func(n client.Node) []string {
			return []string{n.Name, map[bool]string{true: "leader", false: "member"}[n.Leads], n.Version, formatTime(n.JoinedAt)}
		})
	})
}
