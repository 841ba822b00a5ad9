package runner

import (
	"context"

	"reins/internal/base/panics"
	"reins/internal/core/run"
	"reins/internal/wire/link"
)

// maxFileRequests is how many requests about runs' files a runner works on at once.
const maxFileRequests = 8

// answerAboutFiles answers in the background, because an undo can take longer than a heartbeat.
func (r *Runner) answerAboutFiles(ctx context.Context, c *conn, f link.Frame) {
	reply := func(answer link.FilesAnswer, err error) {
		if err != nil {
			answer.Error = run.PublicError(err)
		}
		frame := link.NewForRun(run.Run{ID: f.Run, Agent: f.Agent}, link.TypeFilesAnswer, answer)
		frame.MsgID = f.MsgID
		c.Send(frame)
	}
	if r.fileRequests.Add(1) > maxFileRequests {
		r.fileRequests.Add(-1)
		reply(link.FilesAnswer{}, run.Errorf(run.CodeUnavailable, "the runner is busy with other runs' files: try again"))
		return
	}
	r.reporting.Go(func() {
		defer r.fileRequests.Add(-1)
		var answer link.FilesAnswer
		err := panics.Catch(func() (err error) {
			answer, err = r.handleFiles(ctx, f)
			return err
		})
		reply(answer, err)
	})
}

func (r *Runner) handleFiles(ctx context.Context, f link.Frame) (answer link.FilesAnswer, err error) {
	if f.Type == link.TypeUndo {
		var req run.UndoRequest
		if err := run.Decode(f.Payload, &req); err != nil {
			return answer, err
		}
		req.By = run.Clip(req.By, 256)
		answer.Undone, err = r.Undo.Undo(ctx, req)
		return answer, err
	}
	var req link.ChangesRequest
	if err := run.Decode(f.Payload, &req); err != nil {
		return answer, err
	}
	answer.Changes, err = r.Undo.Changes(ctx, req.ID, req.ChangesQuery)
	return answer, err
}
