package engine

import (
	"strings"
	"time"

	"reins/internal/core/run"
)

// Streamed text is stored when this much has built up, or has waited this long. A crash loses at
// most that much of a message, which the model then writes again anyway.
const (
	flushBytes = 32 << 10
	flushDelay = time.Second
)

// streamBuffer holds the message that a run is writing.
type streamBuffer struct {
	buf     strings.Builder
	stored  int   // bytes of buf that are on disk
	message int   // counts the messages that have ended
	since   int64 // the last stored event before the message began
	timer   *time.Timer
}

// LiveText is the whole of a message that is being written. Each one replaces the one before, so a
// slow listener loses nothing by skipping some.
type LiveText struct {
	Message int    // distinguishes the run's messages
	Text    string // the whole message so far
	Stored  int    // how much of Text stored events have carried
	After   int64  // the last stored event's Seq

	since int64 // the last stored event before the message began
}

func (s *streamBuffer) text() string  { return s.buf.String() }
func (s *streamBuffer) unstored() int { return s.buf.Len() - s.stored }

func (s *streamBuffer) add(delta string, after int64) *LiveText {
	if s.buf.Len() == 0 {
		s.since = after
	}
	s.buf.WriteString(delta)
	return &LiveText{Message: s.message, Text: s.text(), Stored: s.stored, After: after, since: s.since}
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
