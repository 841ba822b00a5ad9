package upgrade

import (
	"database/sql"
	"fmt"
	"testing"

	"reins/internal/core/store/storetest"
	"reins/internal/testkit/expect"
)

// A node of the first format looks for its own row before each write, and reads the column home when
// it joins. Both must fail once the database has been migrated.
func TestNodesOfTheFirstFormatAreFencedOut(t *testing.T) {
	t.Parallel()
	db := storetest.Postgres(t)
	g, _ := install(t, "testdata/format1", db)
	old := storetest.SQL(t, db)
	var n int64
	expect.OK(t, old.QueryRow(`INSERT INTO nodes (name, home, version, key_digest, token_digest, may_lead, joined_at, seen_at)
		VALUES ('old', 'elsewhere', '', '', '', 1, 0, extract(epoch FROM now()) * 1000) RETURNING n`).Scan(&n))

	g.Start()
	expect.Equal(t, "its next write", old.QueryRow(`SELECT 1 FROM nodes WHERE n = $1`, n).Scan(new(int)), sql.ErrNoRows)
	_, err := old.Exec(`SELECT home FROM nodes`)
	expect.Contains(t, fmt.Sprint(err), `"home" does not exist`)
}
