// Package store is the ledger: all of Reins's SQL, for SQLite and PostgreSQL.
//
// # Writing
//
// A write returns once it is on disk. One goroutine takes every write that is
// waiting and commits them together, so many share one fsync; it never waits
// to fill a batch. A write is a function of a transaction. If it fails before
// changing anything, it alone is refused. If it fails later, the batch is
// rolled back and each of its writes is tried by itself, so a write function
// must be safe to call twice. Readers have connections of their own.
//
// # The queue
//
// Every run that has not ended has a row in the queue, with one of three
// statuses:
//
//	blocked   an earlier run of its session has not ended
//	ready     it is first in its session, and nobody works on it
//	claimed   a worker has it
//
// Ending a run deletes its row and readies the next of its session, in the
// same transaction as the run's outcome. Order within a session therefore
// needs no memory, and holds across restarts.
//
// The transaction that makes a run ready also claims it, if there is room; see Dispatch.
//
// Each claim has a number, and a worker's every write names it. A worker whose
// run was released and claimed again gets ErrStale and can change nothing.
// Each step has a number too, so a step whose commit was not confirmed can be
// sent again without being stored twice.
//
// # Several nodes
//
// On PostgreSQL each node's writer takes a lock for the length of its transaction, so
// writes are serial there too. A node has a row in nodes while it lives. Once that is
// gone its claims are free, and each of its transactions is refused at the start.
// What a transaction changed reaches the others by NOTIFY, if it commits; see Watch.
package store
