package cron

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"reins/internal/base/plaintext"
	"reins/internal/core/run"
)

const (
	checklistFile   = "HEARTBEAT.md"
	heartbeatPrompt = "Go through the checklist in " + checklistFile + ". If nothing needs the user's attention, reply with just " + run.NoReply + "."
)

func errHeartbeat(s run.Schedule) error {
	return run.Errorf(run.CodeConflict, "a heartbeat can only be paused, resumed or run here: change agents.%s.heartbeat for the rest", s.Agent)
}

// syncHeartbeats creates or updates a schedule for each agent that has a heartbeat setting, and
// deletes all other heartbeat schedules.
func (sch *Scheduler) syncHeartbeats(ctx context.Context) error {
	stale, err := sch.store.Heartbeats(ctx)
	for _, a := range sch.opts.Agents.All() {
		if a.Heartbeat != nil && err == nil {
			id := "heartbeat-" + a.ID
			stale = slices.DeleteFunc(stale, func(other string) bool { return other == id })
			err = sch.syncHeartbeat(ctx, id, a)
		}
	}
	for _, id := range stale {
		if err == nil {
			err = sch.store.DeleteSchedule(ctx, id)
		}
	}
	return err
}

func (sch *Scheduler) syncHeartbeat(ctx context.Context, id string, a run.Agent) error {
	now := sch.now()
	want, err := Prepare(run.Schedule{
		ID: id, Agent: a.ID, Name: "Heartbeat", Heartbeat: true, Message: heartbeatPrompt, Model: a.Heartbeat.Model, Deliver: true,
		Timing: run.Timing{Every: a.Heartbeat.Every, Hours: a.Heartbeat.ActiveHours, Timezone: a.Timezone},
	}, now)
	if err != nil {
		sch.opts.Log.Error("an agent's heartbeat cannot be kept", "agent", a.ID, "err", err)
		return nil
	}
	if _, created, err := sch.store.PutSchedule(ctx, want); created || err != nil {
		return err
	}
	_, err = sch.store.UpdateSchedule(ctx, id, func(s *run.Schedule) error {
		timing := want.Timing
		timing.Anchor = s.Anchor
		s.Model = want.Model
		s.Message = want.Message
		if equalJSON(timing, s.Timing) {
			return nil
		}
		s.Timing = want.Timing
		s.UpdatedAt = want.UpdatedAt
		return reschedule(s, now)
	})
	return err
}

// heartbeatMessage builds a heartbeat's message. Each heartbeat has a new session, so the message
// includes the last report and the checklist. An agent whose workspace may be on another machine
// reads the checklist itself.
func (sch *Scheduler) heartbeatMessage(a run.Agent, s run.Schedule) (string, error) {
	message := s.Message
	if s.LastReport != "" {
		message += "\nDo not repeat what you last reported: " + s.LastReport
	}
	if a.Runner != "" || a.Node != "" || a.Capabilities.Callback {
		return message, nil
	}
	list, err := sch.readChecklist(a)
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return "", invalid("%s cannot be read: %v", checklistFile, err)
	case len(list) > maxMessage:
		return "", invalid("%s is over the limit of %d KiB: shorten it, since every heartbeat pays for it", checklistFile, maxMessage>>10)
	case !hasTasks(list):
		return "", skipError(checklistFile + " in the agent's workspace is missing, or lists nothing")
	}
	return message + "\n\n" + checklistFile + ":\n" + list, nil
}

func (sch *Scheduler) readChecklist(a run.Agent) (string, error) {
	folder, err := sch.opts.Roots.Open(a)
	if err != nil {
		return "", err
	}
	path, err := folder.Resolve(checklistFile)
	if err != nil {
		return "", err
	}
	data, err := folder.Read(path)
	if err != nil {
		return "", err
	}
	return plaintext.Decode(checklistFile, data)
}

// hasTasks reports whether a checklist holds more than headings, comments and empty items.
func hasTasks(list string) bool {
	for {
		before, rest, opened := strings.Cut(list, "<!--")
		if !opened {
			break
		}
		_, after, _ := strings.Cut(rest, "-->")
		list = before + after
	}
	for line := range strings.Lines(list) {
		line = strings.Trim(line, " \t\n-*+[]")
		if line != "" && line[0] != '#' && !strings.HasPrefix(line, "```") {
			return true
		}
	}
	return false
}
