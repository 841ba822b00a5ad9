package engine

import (
	"strings"
	"time"

	"reins/internal/core/run"
)

// Text is stored once this much has gathered, or has waited this long. A crash
// costs at most that much of a message, which is then written again anyway.
const (
	flushBytes = 32 << 10
	flushDelay = time.Second
)

// streamBuffer is the message that a run is in the middle of.
type streamBuffer struct {
	buf     strings.Builder
	stored  int // bytes of said that are on disk
	message int // counts the messages that have ended
	timer   *time.Timer
}

// Live is the state of a message under way. Each one supersedes the one before,
// so a listener that is behind loses nothing by skipping some.
type Live struct {
	Message int    // tells one message of the run from the next
	Text    string // the whole message so far
	Stored  int    // how much of Text stored events have carried
	After   int64  // the last stored event's Seq
}

func (s *streamBuffer) text() string  { return s.buf.String() }
func (s *streamBuffer) unstored() int { return s.buf.Len() - s.stored }

func (s *streamBuffer) add(delta string, after int64) *Live {
	s.buf.WriteString(delta)
	return &Live{Message: s.message, Text: s.text(), Stored: s.stored, After: after}
}

// unstoredEvent returns the event, if any, that would store the rest of the text.
func (s *streamBuffer) unstoredEvent() []run.Event {
	if s.unstored() == 0 {
		return nil
	}
	return []run.Event{run.NewEvent(run.StreamAssistant, run.Text{Delta: s.text()[s.stored:], Start: s.stored == 0})}
}

func (s *streamBuffer) markStored() {
	s.stored = s.buf.Len()
	if s.timer != nil {
		s.timer.Stop()
		s.timer = nil
	}
}

func (s *streamBuffer) end() {
	s.markStored()
	*s = streamBuffer{message: s.message + 1}
}
