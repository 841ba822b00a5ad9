package agent

import (
	"context"
	"reflect"

	"reins/internal/core/run"
	"reins/internal/model"
)

const (
	maxImages     = 10
	maxImageBytes = 18 << 20 // as base64, within what providers take in a request
	// maxHistory has many small messages compacted too, so that reading a
	// transcript stays cheap on a model with a huge context.
	maxHistory = 2000
)

// turn gets the model's next message. Where the history is in the way, because
// it is too long or holds something that the model refuses, it makes way and
// tries again, a bounded number of times.
func (l *loop) turn(ctx context.Context) (run.Message, error) {
	req := l.request(false)
	if req.Tokens() > l.maxRequestTokens() || len(l.history) > maxHistory {
		if _, err := l.compact(ctx, l.cutIndex(l.maxRequestTokens()/4)); err != nil {
			return run.Message{}, err
		}
		req = l.request(false)
	}
	plain, overflows := false, 0
	for {
		reply, err := l.complete(ctx, req, true)
		switch run.CodeOf(err) {
		case run.CodeContextOverflow:
			overflows++
			if overflows > 2 {
				return reply, tooLongError(err)
			}
			cut := l.cutIndex(min(l.maxRequestTokens(), req.Tokens()) / 4)
			if overflows == 2 || cut == 0 {
				cut = l.cutAllIndex()
			}
			if compacted, compactErr := l.compact(ctx, cut); compactErr != nil {
				return reply, compactErr
			} else if !compacted {
				return reply, tooLongError(err)
			}
			req = l.request(plain)
		case run.CodeModelRejected:
			simpler := l.request(true)
			if plain || reflect.DeepEqual(simpler, req) {
				return reply, err
			}
			if err := l.task.Record(ctx, run.NoticeStep(run.NoticeRetry, err.Error()+"; trying again with a simpler history")); err != nil {
				return reply, err
			}
			req, plain = simpler, true
		default:
			reply.Plain = plain
			return reply, err
		}
	}
}

func tooLongError(err error) error {
	return run.Errorf(run.CodeContextOverflow, "the message is too long for the model's context: shorten it, or send it as an attachment (%v)", err)
}

// maxRequestTokens is how many tokens a request may have: what the model takes, and what a
// third of the run's budget pays for. Without the second, a long session on a
// dear model would come to fit no run at all.
func (l *loop) maxRequestTokens() int {
	const leastRoom = 16_000
	budget := l.task.Budget.OrDefault()
	affordable := float64(budget.Tokens) / 3
	if price := l.Model.InputPrice(); price > 0 {
		affordable = min(affordable, *budget.USD/price/3)
	}
	return min(l.Model.Window()-l.Model.MaxOutput(), max(leastRoom, int(affordable)))
}

func (l *loop) request(plain bool) model.Request {
	v := view{plain: plain, noTools: len(l.Tools) == 0, attachmentPath: l.Attached}
	req := model.Request{System: l.System, Thinking: l.Thinking, Messages: v.messages(l.history)}
	for _, t := range l.Tools {
		req.Tools = append(req.Tools, t.Tool)
	}
	return req
}

// complete sends a request. Only a reply that is aloud reaches listeners.
func (l *loop) complete(ctx context.Context, req model.Request, stream bool) (run.Message, error) {
	req, err := l.withImages(ctx, req)
	if err != nil {
		return run.Message{}, err
	}
	reply, err := l.Model.Complete(ctx, req, modelListener{l.task.Guard, l.task.Journal, stream})
	if err == nil {
		l.lastModel = reply.Model
	}
	return reply, err
}

// withImages returns a copy of a request with its images' content.
func (l *loop) withImages(ctx context.Context, req model.Request) (model.Request, error) {
	cached := l.images
	l.images = map[string][]byte{}
	req.Messages = append([]run.Message(nil), req.Messages...)
	for i, m := range req.Messages {
		for j, b := range m.Blocks {
			if b.Type != run.BlockFile {
				continue
			}
			data, ok := cached[b.File.ID]
			if !ok {
				var err error
				data, err = l.task.File(ctx, b.File.ID)
				if err != nil {
					return req, err
				}
			}
			l.images[b.File.ID] = data
			req.Messages[i].Blocks = append([]run.Block(nil), req.Messages[i].Blocks...)
			req.Messages[i].Blocks[j].Data = data
		}
	}
	return req, nil
}

// modelListener passes what happens in a model call on to the run.
type modelListener struct {
	run.ModelGate
	journal Journal
	stream  bool
}

func (l modelListener) Say(delta string) {
	if l.stream {
		l.journal.Say(delta)
	}
}

func (l modelListener) Notify(ctx context.Context, kind run.NoticeKind, message string) error {
	return l.journal.Record(ctx, run.NoticeStep(kind, message))
}
