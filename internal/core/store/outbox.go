package store

import (
	"context"
	"errors"
	"time"

	"reins/internal/core/run"
	"reins/internal/core/session"
)

// MaxPendingLetters bounds what AddLetter lets wait for one channel. A run's
// reply is always taken.
const MaxPendingLetters = 10_000

type letterRow struct {
	run.Letter
	n    int64
	size int
}

const selectLetters = `SELECT n, id, run_id, channel, recipient, state, created_at, due_at, contents, transit FROM outbox`

func scanLetter(l *letterRow) []any {
	return []any{&l.n, &l.ID, &l.RunID, &l.Channel, &l.To, &l.State, millis{&l.CreatedAt}, millis{&l.DueAt}, document{&l.Contents, &l.size}, document{&l.Transit, nil}}
}

func (l letterRow) item() (run.Letter, string, int) { return l.Letter, cursor(l.n, ""), l.size }

func letterByID(q querier, id string) (run.Letter, error) {
	row, err := one(q, scanLetter, selectLetters+` WHERE id = ?`, id)
	return row.Letter, err
}

func (t *tx) addLetter(l run.Letter) error {
	t.tellOthers(ChangedOutbox, string(l.Channel))
	return t.exec(`INSERT INTO outbox (id, run_id, channel, recipient, state, created_at, due_at, contents, transit) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)`,
		l.ID, l.RunID, l.Channel, l.To, l.State, l.CreatedAt, l.DueAt, encode(l.Contents), encode(l.Transit))
}

// AddLetter puts a letter in the outbox, with files of its own. If its id is
// known, it returns that letter instead.
func (s *Store) AddLetter(ctx context.Context, l run.Letter, files []run.File) (run.Letter, error) {
	for _, f := range files {
		l.Files, l.FilesOf = append(l.Files, f.FileInfo), l.ID
	}
	return writeValue(ctx, s, func(tx *tx) (run.Letter, error) {
		if earlier, err := letterByID(tx, l.ID); !errors.Is(err, ErrNotFound) {
			return earlier, err
		}
		if waiting, err := countLetters(tx, l.Channel, session.DeliveryPending); err != nil {
			return l, err
		} else if waiting >= MaxPendingLetters {
			return l, run.Errorf(run.CodeQueueFull, "%d messages already wait for %s, which is the limit: see `reins channels status`", waiting, l.Channel)
		}
		if err := tx.addFiles(l.ID, files); err != nil {
			return l, err
		}
		return l, tx.addLetter(l)
	})
}

// Letter returns a letter.
func (s *Store) Letter(ctx context.Context, id string) (run.Letter, error) {
	return letterByID(s.reader(ctx), id)
}

// NextLetters returns the first pending letter of each of a channel's chats, the
// soonest due first.
func (s *Store) NextLetters(ctx context.Context, channel session.Channel, limit int) ([]run.Letter, error) {
	letters, _, err := paged(s.reader(ctx), scanLetter, limit, selectLetters+` WHERE n IN
		(SELECT min(n) FROM outbox WHERE state <> 'sent' AND channel = ? AND state = 'pending' GROUP BY recipient) ORDER BY due_at, n`, channel)
	return letters, err
}

// SaveLetter stores how a pending letter now stands, in its run too.
func (s *Store) SaveLetter(ctx context.Context, l run.Letter) error {
	return s.write(ctx, func(tx *tx) error { return tx.saveLetter(l, session.DeliveryPending) })
}

func (t *tx) saveLetter(l run.Letter, was session.DeliveryState) error {
	t.tellOthers(ChangedOutbox, string(l.Channel))
	saved, err := t.change(`UPDATE outbox SET state = ?, created_at = ?, due_at = ?, transit = ? WHERE id = ? AND state = ?`,
		l.State, l.CreatedAt, l.DueAt, encode(l.Transit), l.ID, was)
	if saved && l.State == session.DeliverySent {
		err = errors.Join(t.exec(`UPDATE outbox SET contents = '{}' WHERE id = ?`, l.ID), t.deleteFiles(l.ID))
	}
	if err != nil || !saved || l.RunID == "" || l.Sending && l.Error == "" {
		return err
	}
	row, err := one(t, scanRun, selectRuns+` WHERE id = ?`, l.RunID)
	if errors.Is(err, ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	row.Delivery = l.Delivery()
	return t.exec(`UPDATE runs SET outcome = ? WHERE n = ?`, encode(row.Outcome), row.n)
}

// RetryLetter makes a letter pending again. One that failed goes on where it
// stopped, and one whose fate is unknown starts over.
func (s *Store) RetryLetter(ctx context.Context, id string) (run.Letter, error) {
	return writeValue(ctx, s, func(tx *tx) (run.Letter, error) {
		l, err := letterByID(tx, id)
		was := l.State
		switch {
		case err != nil:
			return l, err
		case was == session.DeliveryFailed:
			l.Transit = run.Transit{Done: l.Done, Unsure: l.Unsure}
		case was == session.DeliveryUnknown:
			l.Transit = run.Transit{}
		default:
			return l, run.Errorf(run.CodeConflict, "delivery %s is %s: only a failed or unknown one can be retried", id, was)
		}
		l.State, l.CreatedAt, l.DueAt = session.DeliveryPending, run.Now(), run.Now()
		return l, tx.saveLetter(l, was)
	})
}

// DeleteLetter removes a letter if it is in one of the given states.
func (s *Store) DeleteLetter(ctx context.Context, id string, states ...session.DeliveryState) (deleted bool, err error) {
	return writeValue(ctx, s, func(tx *tx) (bool, error) {
		for _, state := range states {
			if deleted, err := tx.change(`DELETE FROM outbox WHERE id = ? AND state = ?`, id, state); err != nil {
				return false, err
			} else if deleted {
				return true, tx.deleteFiles(id)
			}
		}
		return false, nil
	})
}

// LetterFilter narrows a list of letters. An empty field matches all.
type LetterFilter struct {
	Channel session.Channel
	State   session.DeliveryState
	Unsent  bool
}

// Letters lists letters, newest first.
func (s *Store) Letters(ctx context.Context, f LetterFilter, p Page) (letters []run.Letter, next string, err error) {
	before, _, err := p.position()
	if err != nil {
		return nil, "", err
	}
	var c conditions
	c.add(p.Cursor != "", "n < ?", before)
	c.add(f.Channel != "", "channel = ?", f.Channel)
	c.add(f.State != "", "state = ?", f.State)
	c.add(f.Unsent || f.State != "" && f.State != session.DeliverySent, "state <> 'sent'") // lets outbox_unsent serve
	return paged(s.reader(ctx), scanLetter, p.Limit, selectLetters+c.where()+` ORDER BY n DESC`, c.args...)
}

func countLetters(q querier, channel session.Channel, state session.DeliveryState) (int, error) {
	return one(q, scalar[int], `SELECT count(*) FROM outbox WHERE state <> 'sent' AND channel = ? AND state = ?`, channel, state)
}

// CountLetters returns how many of a channel's letters are in a state other than sent.
func (s *Store) CountLetters(ctx context.Context, channel session.Channel, state session.DeliveryState) (int, error) {
	return countLetters(s.reader(ctx), channel, state)
}

// pruneLetters, like pruneRuns, looks only at the oldest.
func (t *tx) pruneLetters(cutoff time.Time) (int, error) {
	old, err := all(t, scalar[string],
		`SELECT id FROM (SELECT id, created_at FROM outbox WHERE state <> 'pending' ORDER BY n LIMIT ?) AS oldest WHERE created_at < ?`, pruneBatch, cutoff)
	for _, id := range old {
		if err == nil {
			err = errors.Join(t.exec(`DELETE FROM outbox WHERE id = ?`, id), t.deleteFiles(id))
		}
	}
	return len(old), err
}
