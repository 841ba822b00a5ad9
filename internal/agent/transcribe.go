package agent

import (
	"context"
	"fmt"
	"slices"

	"reins/internal/core/run"
)

// transcribeAudio adds a message to the transcript for each of the run's audio attachments, with
// its words or a note that it was not transcribed. The cause of a failure goes only into a notice,
// because the model could repeat it to a guest.
func (l *loop) transcribeAudio(ctx context.Context) error {
	recordings := slices.DeleteFunc(slices.Clone(l.task.Run.Attachments), func(f run.FileInfo) bool { return !f.IsAudio() })
	for _, f := range recordings[min(l.state.Transcribed, len(recordings)):] {
		var step run.Step
		text, err := l.transcribe(ctx, f)
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case l.Transcriber == nil:
			step = run.NoticeStep(run.NoticeWarning, f.Name+" was not transcribed: set transcription in the config")
			text = fmt.Sprintf("[You cannot listen to %s: no transcription is set up.]", f.Name)
		case err != nil:
			step = run.NoticeStep(run.NoticeWarning, f.Name+" was not transcribed: "+run.PublicError(err).Message)
			text = fmt.Sprintf("[Transcribing %s failed, so you do not know what it says.]", f.Name)
		case text == "":
			text = fmt.Sprintf("[No speech was heard in %s.]", f.Name)
		default:
			text = fmt.Sprintf("[Transcript of %s]\n%s", f.Name, text)
		}
		step.Messages = []run.Message{run.TextMessage(run.RoleUser, text)}
		l.state.Transcribed++
		if err := l.record(ctx, step); err != nil {
			return err
		}
	}
	return nil
}

func (l *loop) transcribe(ctx context.Context, f run.FileInfo) (string, error) {
	if l.Transcriber == nil {
		return "", nil
	}
	data, err := l.task.File(ctx, f.ID)
	if err != nil {
		return "", err
	}
	text, err := l.Transcriber.Transcribe(ctx, run.File{FileInfo: f, Data: data}, l.task.Guard)
	if err != nil {
		return "", err
	}
	return l.task.Guard.Sanitize(ctx, text)
}
