package remote

import (
	"context"
	"strings"
	"testing"

	"reins/internal/core/run"
	"reins/internal/testkit/expect"
	"reins/internal/wire/link"
)

// messageJournal keeps the messages that a worker records.
type messageJournal struct {
	run.Journal
	messages []run.Message
}

func (*messageJournal) StreamText(string) {}

func (j *messageJournal) Record(_ context.Context, step run.Step) error {
	j.messages = append(j.messages, step.Messages...)
	return nil
}

func TestAMessageInManyDeltasTakesLinearWork(t *testing.T) {
	const delta, count = "some words ", 10_000
	journal := &messageJournal{}
	w := &worker{task: run.Task{Journal: journal}}
	event := link.Event{Stream: run.StreamAssistant, Data: run.JSON(run.Text{Delta: delta})}
	expect.AllocatesAtMost(t, 50<<20, func() {
		for range count {
			expect.OK(t, w.relayEvent(t.Context(), event, &run.Step{}))
		}
	})
	expect.OK(t, w.relayEvent(t.Context(), link.Event{Stream: run.StreamTool, Data: []byte("{}")}, &run.Step{}))
	expect.Equal(t, "messages", len(journal.messages), 1)
	expect.Equal(t, "the message is whole", journal.messages[0].Text() == strings.Repeat(delta, count), true)
}
