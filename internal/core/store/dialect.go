package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"reins/internal/core/run"
)

// dialect is all that differs between the two databases.
type dialect struct {
	// types turns a migration's placeholder words into the database's own.
	types *strings.Replacer
	// hasVersions is a query that counts the tables named versionTable.
	hasVersions string
	numbered    bool // parameters are $1, $2, …
	shared      bool // between nodes
	begin       func(*tx) error
	// shrink, if set, gives the space of deleted rows back to the file system.
	shrink string
	// initConn prepares a new connection for the writer.
	initConn func(context.Context, *sql.Conn) error
	// batchContext bounds one batch of writes.
	batchContext func() (context.Context, context.CancelFunc)
	classify     func(error) errorKind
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

// errorKind is a kind of failure that has a remedy of its own.
type errorKind int

const (
	kindOther errorKind = iota
	kindDiskFull
	kindLocked
	kindCorrupt
)

var remedies = [...]string{
	kindOther:    "the database failed: check its disk or server, then try again",
	kindDiskFull: "the database's disk is full: free some space, then try again",
	kindLocked:   "the database is locked by another program: end that one's transaction, then try again",
	kindCorrupt:  "the database is damaged, or is not one: keep a copy of it, and use `reins restore` with a backup",
}

// explain wraps a database's error in a run.Error that names the remedy.
func (d dialect) explain(err error) error {
	if run.CodeOf(err) != run.CodeInternal || errors.Is(err, errDefect) {
		return err
	}
	return fmt.Errorf("%w (%w)", &run.Error{Code: run.CodeStorage, Message: remedies[d.classify(err)]}, err)
}
