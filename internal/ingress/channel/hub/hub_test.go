package hub

import (
	"encoding/json"
	"log/slog"
	"testing"
	"time"

	"reins/internal/core/run"
	"reins/internal/core/session"
	"reins/internal/guard/leak"
	"reins/internal/ingress/channel"
)

func TestBreaker(t *testing.T) {
	now := time.Now()
	for name, c := range map[string]struct {
		minutesAgo []int
		allowed    int
	}{
		"a flood":                     {[]int{0, 0, 0, 0, 0}, 3},
		"a backlog":                   {[]int{50, 40, 30, 20, 10}, 5},
		"a backlog behind a live one": {[]int{0, 50, 40}, 3},
	} {
		b, allowed := breaker{perHour: 12}, 0
		for _, ago := range c.minutesAgo {
			if b.allows("chat", now.Add(time.Duration(-ago)*time.Minute)) {
				allowed++
			}
		}
		if allowed != c.allowed {
			t.Errorf("%s: %d were allowed, want %d", name, allowed, c.allowed)
		}
	}
}

// The outbox would otherwise write it again and again, with no pause.
func TestAnOutagesCauseIsWrittenOnALetterOnce(t *testing.T) {
	l := newLink(&Hub{opts: Options{Log: slog.New(slog.DiscardHandler), Scanner: leak.New()}}, session.Telegram)
	l.adapter, l.rules.MaxAge = noAdapter{}, run.Duration(time.Hour)
	l.enter(Disconnected, "Dienst nicht verf\xfcgbar")

	letter := run.NewOutboxMessage(l.name, "1", run.Contents{})
	if work, _ := l.plan(letter); work == nil {
		t.Error("the cause is not written")
	}
	if err := json.Unmarshal(run.JSON(run.DeliveryProgress{Error: l.snapshot().absence()}), &letter.DeliveryProgress); err != nil {
		t.Fatal(err)
	}
	if work, _ := l.plan(letter); work != nil {
		t.Errorf("%q is written again", letter.Error)
	}
}

type noAdapter struct{ channel.Adapter }
