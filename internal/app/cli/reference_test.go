package cli

import (
	"regexp"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"reins/internal/testkit/expect"
)

func TestTheManualHasEveryCommandAndFlag(t *testing.T) {
	root := kong.Must(&commands{}, kong.Name("reins")).Model.Node
	obvious := regexp.MustCompile(`^The \S+ (id|name|code)\.$`)
	flags := func(n *kong.Node) (rows string) {
		for _, f := range n.Flags {
			if f.Help == "" {
				t.Errorf("%s --%s has no help", n.Path(), f.Name)
			}
			// Every list command has --limit and --cursor, and the manual describes them once.
			if !f.Hidden && f.Name != "help" && f.Name != "limit" && f.Name != "cursor" {
				rows += expect.Row("&emsp;`"+f.String()+"`", f.Help)
			}
		}
		return rows
	}
	text := expect.Row("command", "does") + expect.Row("---", "---") + expect.Row("any", "") + flags(root)
	for _, command := range root.Leaves(true) {
		usage := strings.Fields(command.Path())
		rows := ""
		for _, arg := range command.Positional {
			usage = append(usage, arg.Summary())
			if !obvious.MatchString(arg.Help) {
				rows += expect.Row("&emsp;`"+arg.ShortSummary()+"`", arg.Help)
			}
		}
		text += expect.Row("**`"+strings.Join(usage, " ")+"`**", command.Help) + rows + flags(command)
	}
	expect.Section(t, "../../../docs/cli.md", "Commands", text)
}
