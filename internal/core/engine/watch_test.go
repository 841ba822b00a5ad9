package engine_test

import (
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"reins/internal/core/engine"
	"reins/internal/core/run"
	"reins/internal/testkit/expect"
)

// reader puts a run's text together as a client does.
type reader struct {
	seq          int64
	stored, live string
}

func (r *reader) take(e run.Event) error {
	var text run.Text
	if err := json.Unmarshal(e.Data, &text); err != nil {
		return err
	}
	switch {
	case e.Seq == 0:
		r.live += text.Delta
	case e.Seq != r.seq+1:
		return errors.New("a gap before " + describe(e))
	case !strings.HasPrefix(text.Delta, r.live):
		return errors.New("live text " + r.live + " does not begin " + describe(e))
	default:
		r.seq, r.stored, r.live = e.Seq, r.stored+text.Delta, ""
	}
	return nil
}

func TestFollowersThatJoinAtAnyPointSeeTheSame(t *testing.T) {
	each(t, engine.Options{}, func(t *testing.T, g *gateway) {
		p := g.begin("", "hi")
		readers, said := make([]reader, 12), ""
		var wg sync.WaitGroup
		for i := range readers {
			wg.Go(func() {
				if err := g.Follow(g.ctx, p.Run.ID, 0, readers[i].take); err != nil {
					t.Error(err)
				}
			})
			for j := range 50 {
				word := "é" + strconv.Itoa(j)
				said += word
				p.StreamText(word)
			}
			if i%2 == 0 { // enough events to need more than one read
				expect.OK(t, p.Record(p.ctx, run.Step{Events: slices.Repeat(run.NoticeStep(run.NoticeWarning, "n").Events, 25)}))
			}
		}
		p.reply("")
		wg.Wait()
		all := rest(g.follow(p.Run.ID, 0))
		for _, r := range readers {
			expect.Same(t, r, reader{seq: int64(len(all)), stored: said})
		}
		for _, after := range []int{1, 64, len(all) - 1} {
			expect.Same(t, rest(g.follow(p.Run.ID, int64(after))), all[after:])
		}
		expect.Same(t, len(rest(g.follow(p.Run.ID, 9999))), 0)
	})
}

func TestTextIsLiveAtOnceAndStoredLater(t *testing.T) {
	each(t, engine.Options{}, func(t *testing.T, g *gateway) {
		p := g.begin("", "hi")
		lines := g.follow(p.Run.ID, 0)
		expect.Same(t, receive(lines), "1 start")
		p.StreamText("a")
		expect.Same(t, []string{receive(lines), receive(lines)}, []string{"0 ^a", "2 ^a"})
		p.StreamText("b")
		p.reply("ab")
		expect.Same(t, rest(lines), []string{"0 b", "3 b", "4 end"})
	})
}

func TestDeltasAreCoalesced(t *testing.T) {
	each(t, engine.Options{}, func(t *testing.T, g *gateway) {
		sub, p := g.Subscribe(""), g.begin("", "hi")
		defer sub.Close()
		for range 10_000 {
			p.StreamText("0123456789")
		}
		p.reply("")
		expect.Same(t, g.ends(p.Run.ID, run.Succeeded, "").Output, strings.Repeat("0123456789", 10_000))
		if stored, backlog := len(rest(g.follow(p.Run.ID, 0))), len(expect.Must(sub.Take())); stored < 6 || stored > 50 || backlog > 2*stored {
			t.Errorf("%d events are stored, and a listener has %d updates", stored, backlog)
		}
	})
}

func TestASlowListenerIsDropped(t *testing.T) {
	each(t, engine.Options{}, func(t *testing.T, g *gateway) {
		sub := g.Subscribe("")
		defer sub.Close()
		// Each update keeps its run's message alive, and counts for a part of it.
		p := g.begin("", strings.Repeat("x", run.MaxMessageBytes/4))
		expect.OK(t, p.Record(p.ctx, run.Step{Events: slices.Repeat(run.NoticeStep(run.NoticeWarning, "n").Events, 600)}))
		p.reply("bye")
		g.ends(p.Run.ID, run.Succeeded, "")
		updates, err := sub.Take()
		expect.Same(t, []any{len(updates), err}, []any{0, engine.ErrSlow})
	})
}

func TestAnEmptyIDNamesNoRun(t *testing.T) {
	each(t, engine.Options{}, func(t *testing.T, g *gateway) {
		_, err := g.Wait(g.ctx, "")
		expect.Same(t, run.CodeOf(err), run.CodeNotFound)
	})
}

func TestARunsEndIsHeardBeforeTheNextOneOfItsSessionStarts(t *testing.T) {
	dawdle := func(run.Run) { time.Sleep(50 * time.Millisecond) } // between storing an end and telling of it
	each(t, engine.Options{OnEnd: dawdle}, func(t *testing.T, g *gateway) {
		sub := g.Subscribe("")
		defer sub.Close()
		first := g.begin("s", "first")
		g.submit("s", "second")
		first.reply("")
		g.next("second").reply("")

		var heard []string
		for ended := 0; ended < 2; {
			receive(sub.Ready())
			for _, u := range expect.Must(sub.Take()) {
				heard = append(heard, u.Run.Message)
				if u.Last {
					ended++
				}
			}
		}
		expect.Same(t, slices.Compact(heard), []string{"first", "second"})
	})
}
