package store_test

import (
	"fmt"
	"strings"
	"testing"

	"reins/internal/core/audience"
	"reins/internal/core/run"
	"reins/internal/core/store"
	"reins/internal/testkit/expect"
)

// said stores a transcript that no run made, as an import does, in a session that from writes to.
// A front end's copy of earlier turns comes first, and is never recalled.
func (l ledger) said(key string, from run.Sender, messages ...run.Message) {
	a := acceptance(key, "")
	plain := a.Build
	a.History, a.Build = []run.Message{run.TextMessage(run.RoleUser, "resent")}, func(s run.Session) (run.Run, error) {
		r, err := plain(s)
		r.From = from
		return r, err
	}
	r, _, err := l.Accept(l.t.Context(), a)
	expect.OK(l.t, err, l.ImportMessages(l.t.Context(), r.SessionID, messages, nil))
}

func (l ledger) recall(agent string, who audience.Audience) (texts []string, more bool) {
	more = expect.Must(l.ScanMessages(l.t.Context(), agent, []audience.Audience{who}, func(_ string, m run.Message) { texts = append(texts, m.Text()) }))
	return texts, more
}

func TestRecallKeepsToOneAudience(t *testing.T) {
	each(t, func(t *testing.T, l ledger) {
		user := func(text string) run.Message { return run.TextMessage(run.RoleUser, text) }
		l.said("telegram:bot:direct:1:thread:4", run.Sender{ID: "1", Owner: true}, user("the owner's"))
		l.said("telegram:bot:direct:2", run.Sender{ID: "2"}, user("a guest's"), run.TextMessage(run.RoleTool, "a result"), run.TextMessage(run.RoleAssistant, "a reply"))
		l.said("telegram:group:-5", run.Sender{}, user("a group's"))
		l.said("run:handed-over", run.Sender{ID: "2"}, user("a sub-agent's"))
		l.said("agent:other:main", run.Sender{}, user("another agent's"))
		expect.Must(l.UpdateSession(t.Context(), blank("telegram:bot:direct:2"), func(s *run.Session) error {
			s.ID = run.NewID()
			return nil
		}))
		for who, want := range map[audience.Audience][]string{
			audience.Owner: {"the owner's"}, "telegram-person-2": {"a reply", "a guest's"}, "telegram-group--5": {"a group's"},
			"telegram-person-1": nil, audience.Unknown: nil,
		} {
			got, more := l.recall("main", who)
			expect.Same(t, got, want)
			expect.Same(t, more, false)
		}
	})
}

func TestRecallPagesUpToItsBound(t *testing.T) {
	each(t, func(t *testing.T, l ledger) {
		var many, large []run.Message
		for i := range 2*store.RecallPage + 1 {
			many = append(many, run.TextMessage(run.RoleUser, fmt.Sprint(i)))
		}
		l.said("main", run.Sender{}, many...)
		got, more := l.recall("main", audience.Owner)
		expect.Same(t, []any{len(got), got[len(got)-1], more}, []any{len(many), "0", false})

		for range 5 {
			large = append(large, run.TextMessage(run.RoleUser, strings.Repeat("x", 400)))
		}
		l.said("agent:other:main", run.Sender{}, large...)
		n := 0
		more = expect.Must(l.RecallWithin(t.Context(), "other", 1000, func(string, run.Message) { n++ }))
		expect.Same(t, []any{n, more}, []any{3, true})
	})
}
