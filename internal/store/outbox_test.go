package store_test

import (
	"testing"
	"time"

	"reins/internal/run"
	"reins/internal/session"
	"reins/internal/store"
)

func TestTheOutboxKeepsEachChatInOrder(t *testing.T) {
	each(t, func(t *testing.T, l ledger) {
		ctx := t.Context()
		next := func() (texts []string) {
			for _, letter := range must(l.NextLetters(ctx, session.Signal, 10)) {
				texts = append(texts, letter.Text)
			}
			return texts
		}
		c := l.start("a", "hi")
		reply := run.NewLetter(session.Signal, "ann", run.Contents{Text: "reply\x00"})
		reply.RunID, c.Run.State = c.Run.ID, run.Succeeded
		must(l.Finish(ctx, c, store.Ending{Run: c.Run, Letter: &reply}))
		file := run.NewFile("a.txt", "", []byte("a"))
		second := must(l.AddLetter(ctx, run.NewLetter(session.Signal, "ann", run.Contents{Text: "second"}), []run.File{file}))
		must(l.AddLetter(ctx, run.NewLetter(session.Signal, "Ann", run.Contents{Text: "another's"}), nil))
		must(l.AddLetter(ctx, run.NewLetter(session.Slack, "ann", run.Contents{Text: "elsewhere"}), nil))
		equal(t, must(l.AddLetter(ctx, run.Letter{ID: second.ID}, nil)), second)
		equal(t, next(), []string{"reply\x00", "another's"})

		reply.State, reply.Transit = session.DeliveryFailed, run.Transit{Done: 2, Failures: 3, Error: "no"}
		check(t, l.SaveLetter(ctx, reply))
		equal(t, must(l.Run(ctx, c.Run.ID)).Delivery, reply.Delivery())
		equal(t, next(), []string{"second", "another's"})
		second.State = session.DeliverySent
		check(t, l.SaveLetter(ctx, second))
		equal(t, []any{must(l.Letter(ctx, second.ID)).Contents, l.count("files")}, []any{run.Contents{}, 0})
		_, err := l.RetryLetter(ctx, second.ID)
		refused(t, err, run.CodeConflict, "is sent")

		equal(t, must(l.RetryLetter(ctx, reply.ID)).Transit, run.Transit{Done: 2})
		equal(t, must(l.Run(ctx, c.Run.ID)).Delivery.State, session.DeliveryPending)
		equal(t, must(l.DeleteLetter(ctx, reply.ID, session.DeliveryFailed)), false)
		must(l.Prune(ctx, time.Now().Add(time.Hour)))
		unsent, _, err := l.Letters(ctx, store.LetterFilter{Unsent: true}, store.Page{})
		check(t, err)
		equal(t, []int{len(unsent), l.count("outbox"), must(l.CountLetters(ctx, session.Signal, session.DeliveryPending))}, []int{3, 3, 2})
	})
}

func TestPairingRequestsExpireAndAreBounded(t *testing.T) {
	each(t, func(t *testing.T, l ledger) {
		ctx := t.Context()
		ask := func(code, person string, age time.Duration) (store.Pairing, error) {
			return l.RequestPairing(ctx, store.Pairing{Code: code, Channel: session.Slack, Person: person, CreatedAt: run.Now().Add(-age)})
		}
		must(ask("OLD", "ann", store.PairingLife))
		_, err := l.Admit(ctx, "OLD")
		is(t, err, store.ErrNotFound)
		equal(t, []string{must(ask("NEW", "ann", 0)).Code, must(ask("AGAIN", "ann", 0)).Code}, []string{"NEW", "NEW"})
		must(l.Admit(ctx, "NEW"))
		for range store.MaxPairingRequests {
			must(ask(run.NewID(), run.NewID(), 0))
		}
		_, err = ask("FULL", "bob", 0)
		refused(t, err, run.CodeQueueFull, "too many")
		equal(t, must(l.PairingOf(ctx, session.Slack, "ann")).Admitted, true)
		page, next, err := l.Pairings(ctx, store.Page{Limit: 100})
		check(t, err)
		rest, _, err := l.Pairings(ctx, store.Page{Cursor: next})
		check(t, err)
		equal(t, len(page)+len(rest), 101)
		must(l.DeletePairing(ctx, "NEW"))
		_, err = l.PairingOf(ctx, session.Slack, "ann")
		is(t, err, store.ErrNotFound)
	})
}
