package job

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"reins/internal/base/retry"
	"reins/internal/base/sse"
	"reins/internal/base/wake"
	"reins/internal/core/run"
	"reins/internal/host/supervisor"
	"reins/internal/wire/jobframe"
)

const (
	// Progress within one state is stored at most this often.
	coalesceInterval = 100 * time.Millisecond
	// maxStored bounds the events and the audit entries that one job can cause.
	maxStored = 10_000
	// maxRereads bounds the tries at the stream of a finished job that bring nothing new.
	maxRereads = 5
)

// job is one run at one agent.
type job struct {
	scope
	task  run.Task
	agent *agent
}

// execute hands the job over and sees it to its end. If it must end early, the
// agent is asked to stop, and then made to.
func (j *job) execute(ctx context.Context, body jobBody) (*jobframe.Result, error) {
	// The stream outlives ctx, since the answer to a cancel comes on it.
	streamCtx, stop := context.WithCancel(context.WithoutCancel(ctx))
	ctx, abort := context.WithCancelCause(ctx)
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer stop()
	defer abort(nil)

	if err := j.submit(ctx, body); err != nil && (ctx.Err() == nil || statusOf(err) != 0) {
		if r, refused := errors.AsType[*apiError](err); refused {
			return nil, run.Errorf(failureCode(r.Code), "agent %s refused the job: %v", j.task.Agent.ID, r)
		}
		return nil, j.abandon(ctx, err)
	}
	frames := make(chan frame)
	var streamErr error
	tasks.Go(func() {
		defer close(frames)
		streamErr = j.readFrames(streamCtx, frames)
	})

	log := progressLog{task: j.task}
	relay := approvalRelay{job: j, tasks: &tasks, fail: abort}
	for ctx.Err() == nil {
		var err error
		select {
		case <-ctx.Done():
		case <-log.due:
			err = log.flush(ctx)
		case f, open := <-frames:
			switch {
			case !open:
				return nil, cmp.Or(log.flush(ctx), j.abandon(streamCtx, streamErr))
			case f.result != nil:
				return f.result, cmp.Or(log.flush(ctx), resultError(f.result, log.errorCode))
			}
			err = log.add(ctx, f)
			if f.progress != nil && f.progress.State == jobframe.Waiting {
				relay.start(ctx, f.approvalID)
			}
		}
		if err != nil {
			abort(err)
		}
	}
	j.stop(streamCtx, context.Cause(ctx), frames)
	return nil, context.Cause(ctx)
}

// resultError is the error, if any, that a result ends its run with.
func resultError(r *jobframe.Result, lastCode string) error {
	switch r.Outcome {
	case "failed":
		code := cmp.Or(lastCode, jobframe.Unknown)
		return run.Errorf(failureCode(code), "the agent reported that the job failed (%s)", code)
	case "cancelled":
		return run.Errorf(run.CodeCancelled, "the agent cancelled the job")
	}
	return nil
}

// failureCode gives an agent's error code as that of a failed run, which
// CodeCancelled cannot be.
func failureCode(code string) run.Code {
	if run.Code(code) == run.CodeCancelled {
		return "agent_cancelled"
	}
	return run.Code(code)
}

func (j *job) stop(ctx context.Context, cause error, frames <-chan frame) {
	if errors.Is(cause, run.ErrStopping) && j.agent.child != nil {
		j.agent.child.Dismiss(supervisor.StopGrace)
		return
	}
	ctx, cancel := context.WithTimeout(ctx, supervisor.CancelGrace(j.task.Agent))
	defer cancel()
	_ = j.agent.cancel(ctx, j.Job, string(run.CodeOf(cause))) // what counts is whether a result follows
	for {
		select {
		case f, open := <-frames:
			if f.result != nil {
				return
			} else if open {
				continue
			}
		case <-ctx.Done():
		}
		if j.agent.child != nil {
			j.agent.child.Dismiss(0)
		}
		return
	}
}

// submit offers the job until the agent is free to take it. A repeat is harmless.
func (j *job) submit(ctx context.Context, body jobBody) error {
	for {
		err := j.retry(ctx, func() error { return j.agent.submit(ctx, body) })
		if statusOf(err) != http.StatusConflict || wake.After(ctx, 500*time.Millisecond, j.agent.done()) != nil {
			return err
		}
	}
}

// retry repeats a call that does not get through, while the agent's process
// lives and for at most its start_timeout. Any answer ends it.
func (j *job) retry(ctx context.Context, call func() error) error {
	deadline := time.Now().Add(supervisor.StartTimeout(j.task.Agent))
	backoff := retry.Backoff{Min: 20 * time.Millisecond, Max: time.Second}
	for failures := 0; ; failures++ {
		err := call()
		if err == nil || statusOf(err) != 0 || time.Now().After(deadline) {
			return err
		}
		if wake.After(ctx, backoff.Delay(failures), j.agent.done()) != nil || j.agent.hasExited() {
			return err
		}
	}
}

var errNoResult = errors.New("it finished the job without a result that can be read")

// readFrames sends on each new frame until the result, opening the stream again
// whenever it breaks.
func (j *job) readFrames(ctx context.Context, frames chan<- frame) error {
	for seen, rereads := int64(-1), 0; ; {
		// Asked first, so that a stream read afterwards is known to be complete.
		finished := seen >= 0 && j.agent.finished(ctx, j.Job)
		done, reachedEOF := false, false
		err := j.retry(ctx, func() error {
			stream, err := j.agent.frames(ctx, j.Job)
			if err != nil {
				return err
			}
			defer func() { _ = stream.Close() }()
			seen = max(seen, 0)
			for events := sse.NewReader(stream); !done; {
				event, err := events.Next()
				if err != nil {
					reachedEOF = errors.Is(err, io.EOF)
					break
				}
				if f, keep := j.parseFrame(event.Data); keep && f.seq >= seen {
					seen, done, rereads = f.seq+1, f.result != nil, 0
					select {
					case frames <- f:
					case <-ctx.Done():
					}
				}
			}
			return nil
		})
		switch {
		case done || err != nil:
			return err
		case finished:
			rereads++
			if reachedEOF || rereads == maxRereads {
				return errNoResult
			}
		}
		if err := wake.After(ctx, coalesceInterval, j.agent.done()); err != nil {
			return err
		}
	}
}

// abandon gives up a job that cannot be followed, and returns the run's error. Its
// agent is not kept for another job or, if it is attached, is told to stop.
func (j *job) abandon(ctx context.Context, err error) error {
	id := j.task.Agent.ID
	if j.agent.hasExited() {
		return j.agent.child.CrashError()
	}
	if j.agent.child == nil {
		_ = j.agent.cancel(ctx, j.Job, string(run.CodeAgentCrashed))
	} else {
		j.agent.child.Stop(0)
	}
	if statusOf(err) == 0 && !errors.Is(err, errNoResult) {
		err = errors.New("it stopped answering")
	}
	return run.Errorf(run.CodeAgentCrashed, "agent %s lost the job: %v", id, err)
}

// progressLog stores what an agent reports.
type progressLog struct {
	task run.Task
	step run.Step         // not yet stored
	due  <-chan time.Time // set while step has anything
	// state is that of the last progress, and errorCodePattern the last real one.
	state, errorCode string
	stored           int
}

func (l *progressLog) add(ctx context.Context, f frame) error {
	if f.progress != nil && f.progress.ErrorCode != "" && f.progress.ErrorCode != "none" {
		l.errorCode = f.progress.ErrorCode
	}
	switch {
	case l.stored == maxStored:
		return nil
	case f.audit != nil:
		l.step.Audit = append(l.step.Audit, *f.audit)
	case f.progress.State != l.state:
		l.stored++
		l.state, l.step.Events = f.progress.State, append(l.step.Events, run.NewEvent(run.StreamJob, f.progress))
		return l.flush(ctx)
	default:
		l.stored -= len(l.step.Events)
		l.step.Events = []run.Event{run.NewEvent(run.StreamJob, f.progress)}
	}
	l.stored++
	if l.due == nil {
		l.due = time.After(coalesceInterval)
	}
	return nil
}

func (l *progressLog) flush(ctx context.Context) error {
	step := l.step
	l.step = (run.Step{})
	l.due = nil
	if step.Events == nil && step.Audit == nil {
		return nil
	}
	return l.task.Record(ctx, step)
}
