package guard

import (
	"path/filepath"
	"testing"

	"github.com/tidwall/gjson"

	"reins/internal/app/datadir"
	"reins/internal/core/store"
	"reins/internal/core/store/storetest"
	"reins/internal/testkit/expect"
)

// startAudited starts a gateway with three entries in its audit log.
func startAudited(t *testing.T) (g *fixture, head string) {
	g = start(t, setup{})
	g.say(callsMessage(read("a"), read("b"), read("c")))
	expect.Contains(t, g.cli(0, "audit", "verify"), "3 entries")
	return g, gjson.Get(g.cli(0, "audit", "verify", "--json"), "head").Str
}

func (g *fixture) tamper(statements string) {
	g.Stop()
	db := storetest.SQL(g.t, store.Options{File: filepath.Join(g.DataDir, string(datadir.Database))})
	expect.Must(db.Exec(statements))
	expect.Must(0, db.Close())
	g.Start()
}

func TestVerifyFindsDamage(t *testing.T) {
	t.Parallel()
	for problem, statement := range map[string]string{
		"entry 2 has been changed": `UPDATE audit SET body = replace(body, 'allow', 'deny') WHERE seq = 2`,
		"entry 1 has been changed": `UPDATE audit SET run_id = '' WHERE seq = 1`,
		"entry 2 is missing":       `DELETE FROM audit WHERE seq = 2`,
		"entry 3 is missing":       `DELETE FROM audit WHERE seq = 3`,
		"entry 1 is missing":       `DELETE FROM audit`,
	} {
		t.Run(problem, func(t *testing.T) {
			g, _ := startAudited(t)
			g.tamper(statement)
			expect.Contains(t, g.cli(1, "audit", "verify"), problem)
			g.callTool(read("d")) // later entries do not heal it
			expect.Contains(t, g.cli(1, "audit", "verify"), problem)
		})
	}
}

func TestAnchorFindsARewrittenChain(t *testing.T) {
	g, head := startAudited(t)
	g.callTool(read("d"))
	g.cli(0, "audit", "verify", "--anchor", head)
	g.tamper(`DELETE FROM audit; DELETE FROM facts WHERE name = 'audit_head'`)
	expect.Contains(t, g.cli(1, "audit", "verify", "--anchor", head), "missing")
	g.say(callsMessage(read("x"), read("y"), read("z")))
	g.cli(0, "audit", "verify")
	expect.Contains(t, g.cli(1, "audit", "verify", "--anchor", head), "rewritten")
	expect.Contains(t, g.cli(2, "audit", "verify", "--anchor", "3"), "anchor must be")
}
