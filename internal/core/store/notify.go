package store

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"reins/internal/base/wake"

	"github.com/jackc/pgx/v5"
)

// MaxMessageBytes is the most that PostgreSQL takes in a notification.
const MaxMessageBytes = 7999

// channel is the prefix of this schema's notification channels. Channels belong to the whole
// database, so the name includes the schema.
const channel = `'reins_' || left(md5(current_schema()), 12)`

// notify sends the transaction's changes to the other nodes, who get them if it commits.
// A notification is the sender's number, and then a line for each change.
func (t *tx) notify() error {
	for rest := t.changes; len(rest) > 0 && t.w.db.dialect.shared; {
		text := strconv.AppendInt(nil, t.node, 10)
		for ; len(rest) > 0 && len(text)+2+len(rest[0].key) <= MaxMessageBytes; rest = rest[1:] {
			text = append(append(append(text, '\n'), rest[0].topic...), rest[0].key...)
		}
		if err := t.exec(`SELECT pg_notify(`+channel+`, ?)`, string(text)); err != nil {
			return err
		}
	}
	return nil
}

// Send passes a message to a node. It is not stored, so it is lost if that node is not listening.
func (s *Store) Send(ctx context.Context, node int64, message string) error {
	_, err := one(s.reader(ctx), scalar[any], `SELECT pg_notify(`+channel+` || ?, ?)`, "_"+strconv.FormatInt(node, 10), message)
	return err
}

// listen receives notifications until the store is closed, and reconnects after a failure.
func (s *Store) listen(ctx context.Context, node int64, receive func(string)) error {
	self := strconv.FormatInt(node, 10)
	conn, everyone, err := s.subscribe(ctx, self)
	if err != nil {
		return s.dialect.explain(err)
	}
	life := s.feed.ctx
	s.feed.watching.Go(func() {
		for life.Err() == nil {
			receiveNotifications(life, conn, func(name, text string) {
				if name != everyone {
					receive(text)
				} else if lines := strings.Split(text, "\n"); lines[0] != self {
					s.feed.publishLines(lines[1:])
				}
			})
			receive("")
			for conn = nil; conn == nil; conn, _, _ = s.subscribe(life, self) {
				if wake.Sleep(life, 250*time.Millisecond, nil) != nil {
					return
				}
			}
			s.feed.resync()
		}
	})
	return nil
}

func (s *Store) subscribe(ctx context.Context, self string) (_ *pgx.Conn, everyone string, err error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	conn, err := s.writer.db.connect(ctx)
	if err != nil {
		return nil, "", err
	}
	// The server queues notifications for a listener that has stopped reading, so let it time such
	// a listener out.
	err = conn.QueryRow(ctx, `SELECT `+channel).Scan(&everyone)
	if err == nil {
		_, err = conn.Exec(ctx, `SET tcp_user_timeout = 30000; LISTEN `+everyone+`; LISTEN `+everyone+`_`+self)
	}
	if err != nil {
		return nil, "", errors.Join(err, conn.Close(ctx))
	}
	return conn, everyone, nil
}

// receiveNotifications passes on a connection's notifications until it fails or ctx ends, and closes it.
func receiveNotifications(ctx context.Context, conn *pgx.Conn, handle func(channel, text string)) {
	defer func() { _ = conn.PgConn().Conn().Close() }()
	for suspect := false; ctx.Err() == nil; {
		wait, cancel := context.WithTimeout(ctx, LeaseDuration/2)
		var err error
		if suspect { // silence may be a connection that has died unannounced
			suspect, err = false, conn.Ping(wait)
		} else if n, failure := conn.WaitForNotification(wait); n != nil {
			handle(n.Channel, n.Payload)
		} else if wait.Err() != nil {
			suspect = true
		} else {
			err = failure
		}
		cancel()
		if err != nil {
			return
		}
	}
}
