package cron

import (
	"cmp"
	"strings"
	"time"

	"reins/internal/core/run"
	"reins/internal/core/session"
)

const (
	maxMessage = 16 << 10
	maxName    = 256
	// maxYears keeps a time within what every format and subtraction can hold.
	maxYears = 100
	// lateness is how far past a new one-off may be, for a caller whose clock or line is slow.
	lateness = time.Minute
)

// Prepare checks a new schedule, fills in what it leaves out, and works out its first firing.
func Prepare(s run.Schedule, now time.Time) (run.Schedule, error) {
	s.ID, s.CreatedAt = cmp.Or(s.ID, run.NewID()), cmp.Or(s.CreatedAt, now).UTC()
	s.UpdatedAt = cmp.Or(s.UpdatedAt, s.CreatedAt).UTC()
	if err := complete(&s, now); err != nil {
		return s, err
	}
	return s, wind(&s, now)
}

// Retime gives a schedule the timing that a person wrote: one of a cron line, an interval and
// a time as ParseTime reads it. With none of them, it changes only the zone, if that is named.
func (c *Scheduler) Retime(s *run.Schedule, line, every, at, timezone string) (err error) {
	s.Timezone = cmp.Or(timezone, s.Timezone, c.Zone(s.Agent))
	if line+every+at == "" {
		return nil
	}
	s.Timing = run.Timing{Cron: strings.TrimSpace(line), Hours: s.Hours, Timezone: s.Timezone}
	if every != "" {
		if err := s.Every.UnmarshalText([]byte(every)); err != nil {
			return invalid("every: %v", err)
		}
		s.Every = max(s.Every, 1) // too short, rather than left out
	}
	if at != "" {
		s.At, err = ParseTime(at, s.Timezone, c.now())
	}
	return err
}

func invalid(format string, args ...any) error { return run.Errorf(run.CodeInvalid, format, args...) }

// complete fills in a schedule's defaults, and refuses one that is out of bounds.
func complete(s *run.Schedule, now time.Time) (err error) {
	s.Agent, s.Timezone = agentID(s.Agent), cmp.Or(s.Timezone, hostZone())
	s.Name = cmp.Or(strings.TrimSpace(s.Name), run.OneLine(s.Message, 60))
	if s.Every > 0 {
		s.Anchor = cmp.Or(s.Anchor, now)
	}
	s.At, s.Anchor = s.At.Truncate(time.Millisecond).UTC(), s.Anchor.Truncate(time.Millisecond).UTC()
	s.Chat.Channel, err = session.ParseChannel(string(s.Chat.Channel))
	if err != nil {
		return invalid("%v", err)
	}
	if _, err := session.Parse(s.Session, s.Agent); err != nil {
		return invalid("%v", err)
	}
	switch {
	case strings.TrimSpace(s.Message) == "":
		return invalid("message is empty: say what the agent is to do")
	case len(s.Message)+len(s.Description) > maxMessage:
		return run.Errorf(run.CodeTooLarge, "message and description are over the limit of %d KiB: put the long part in a file of the workspace", maxMessage>>10)
	case strings.ContainsAny(s.ID, "/ "):
		return invalid("a schedule's id can have no slash or space")
	}
	return cmp.Or(
		checkTiming(s.Timing, now),
		run.CheckName("the id", s.ID, 128), run.CheckName("name", s.Name, maxName), run.CheckName("model", s.Model, maxName),
		run.CheckName("to", s.Chat.To, 512), run.CheckName("the account", s.Chat.Account, 256), run.CheckName("the thread", s.Chat.Thread, 256),
	)
}

func checkTiming(t run.Timing, now time.Time) error {
	kinds := 0
	for _, set := range []bool{t.Cron != "", t.Every != 0, !t.At.IsZero()} {
		if set {
			kinds++
		}
	}
	switch far := now.AddDate(maxYears, 0, 0); {
	case kinds != 1:
		return invalid("a schedule needs exactly one of cron, every and at")
	case t.Every != 0 && time.Duration(t.Every) < run.MinInterval:
		return invalid("every must be %s or more", run.Duration(run.MinInterval))
	case t.At.After(far) || t.Anchor.After(far) || now.Add(time.Duration(t.Every)).After(far) || cmp.Or(t.At, t.Anchor, now).Unix() < 0:
		return invalid("a schedule's times must be between 1970 and %d years from now", maxYears)
	}
	switch at, err := next(t, now); {
	case err != nil:
		return invalid("%v", err)
	case at.IsZero() && t.Repeats():
		return invalid("cron %.80q names no date in the next five years", t.Cron)
	}
	return run.CheckName("cron", strings.Join(strings.Fields(t.Cron), " "), 1024)
}

// wind sets a schedule's next firing anew.
func wind(s *run.Schedule, now time.Time) (err error) {
	switch {
	case s.Paused:
		s.NextAt = time.Time{}
	case s.Repeats():
		s.NextAt, err = next(s.Timing, now)
	case now.Sub(s.At) > lateness:
		return invalid("%s has passed (it is %s): give a later time", s.Local(s.At), s.Local(now))
	default:
		s.NextAt = s.At
	}
	return err
}
