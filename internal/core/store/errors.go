package store

import (
	"errors"
	"fmt"

	"reins/internal/core/run"
)

// ErrNotFound is returned for a row that does not exist.
var ErrNotFound = errors.New("not found")

// errDefect marks a write that is wrong in itself, such as one with malformed JSON. Unlike a storage
// error, it is not retried.
var errDefect = errors.New("a write is defective")

// errRefusedStep marks a worker's write that holds a value out of range.
var errRefusedStep = errors.New("a run's step cannot be stored")

// forWorker turns a refusal into an internal error, which makes the engine log it and fail the run.
// The value came from a runtime, so there is no caller who could correct it.
func forWorker(err error) error {
	if _, refused := errors.AsType[refusal](err); refused {
		return fmt.Errorf("%w: %s", errRefusedStep, err.Error())
	}
	return err
}

// errOwnLock marks a lock timeout for which no other program is to blame.
var errOwnLock = errors.New("no other program holds a lock")

// errorKind is a kind of database failure that has a remedy of its own.
type errorKind int

const (
	kindOther errorKind = iota
	kindDiskFull
	kindIO
	kindLocked
	kindBusy
	kindCorrupt
	kindReadOnly
	kindUnreachable
	kindTooManyConnections
	kindDenied
	kindTooLong // the fault of one write, and not of the database
)

var remedies = [...]string{
	kindOther:              "the database refused a statement: the gateway's log has its reason",
	kindDiskFull:           "the database's disk is full: free some space, then try again",
	kindIO:                 "the database's files cannot be read or written: check its disk, and any quota or limit on file size",
	kindLocked:             "the database is locked by another program: end that program's transaction, then try again",
	kindBusy:               "the database is too busy with the writes of Reins's own nodes: try again, and check the server's load",
	kindCorrupt:            "the database is damaged, or is not one: keep a copy of it, and use `reins restore` with a backup",
	kindReadOnly:           "the database is read-only: connect to the primary server, or check the permissions of its files",
	kindUnreachable:        "the database's server does not answer: check that it is running, and the network to it",
	kindTooManyConnections: "the database's server has no connection to spare: raise max_connections, or use a pooler such as pgbouncer",
	kindDenied:             "the database's server refuses this user: check the name, password and database in the URL, and the user's rights",
}

// explain wraps a database's error in a run.Error that names the cause and the remedy.
func (d *dialect) explain(err error) error {
	if run.CodeOf(err) != run.CodeInternal {
		return err
	}
	kind := d.classify(err)
	if kind == kindTooLong {
		return fmt.Errorf("%w (%w)", outOfRange("a name or key is too long for the database: use a shorter one"), err)
	}
	if errors.Is(err, errOwnLock) {
		kind = kindBusy
	}
	return fmt.Errorf("%w (%w)", &run.Error{Code: run.CodeStorage, Message: remedies[kind]}, err)
}

// damaged describes a stored value that cannot be decoded.
func damaged(what, remedy string, cause error) *run.Error {
	return run.Errorf(run.CodeDamaged, "%s is damaged in the database (%s): %s", what, run.OneLine(cause.Error(), 200), remedy)
}
