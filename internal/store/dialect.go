package store

import (
	"context"
	"database/sql"
	"strconv"
	"strings"

	"github.com/pressly/goose/v3"
)

// dialect is all that differs between the two databases.
type dialect struct {
	goose goose.Dialect
	// types turns a migration's placeholder words into the database's own.
	types *strings.Replacer
	// hasVersions is a query that counts the tables named versionTable.
	hasVersions string
	numbered    bool // parameters are $1, $2, …
	begin       string
	// shrink, if set, gives the space of deleted rows back to the file system.
	shrink string
	// adopt readies a new connection for the writer.
	adopt func(context.Context, *sql.Conn) error
	// batchContext bounds one batch of writes.
	batchContext func() (context.Context, context.CancelFunc)
	isFull       func(error) bool
}

// bind rewrites a query's ? marks for the database.
func (d dialect) bind(query string) string {
	if !d.numbered {
		return query
	}
	var b strings.Builder
	for i, part := range strings.Split(query, "?") {
		if i > 0 {
			b.WriteString("$" + strconv.Itoa(i))
		}
		b.WriteString(part)
	}
	return b.String()
}
