package importer

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/titanous/json5"

	"reins/internal/core/audience"
	"reins/internal/core/run"
	"reins/internal/core/session"
	"reins/internal/core/store"
	"reins/internal/ingress/cron"
)

const checklistFile = "HEARTBEAT.md"

// readJobs reads the cron jobs that users created, and the heartbeat checklists.
func (f *Folder) readJobs() {
	var jobs []*node
	for _, row := range f.queryRows(stateDatabase, "cron_jobs", `SELECT job_id, job_json FROM cron_jobs ORDER BY sort_order`) {
		if n, err := parseTree("cron job "+run.Clip(row[0], 80), []byte(row[1])); err != nil {
			f.addNote("left out: %v", err)
		} else {
			jobs = append(jobs, n)
		}
	}
	path := f.locate(cmp.Or(f.expandNode(f.config.at("cron.store")), f.path("cron", "jobs.json")), f.dir)
	if file := f.readOptional(path); file.at("jobs") != nil {
		jobs = append(jobs, file.at("jobs").list()...)
	} else if file != nil {
		f.addNote("%s is left out: it has no list called jobs", path)
	}
	off := f.config.at("cron.enabled").isFalse()
	for _, n := range jobs {
		var job cron.Job
		if id := n.at("id", "jobId"); id != nil {
			n.keys["id"] = &node{value: id.text()} // it may be a number
		}
		// A job's history is not imported. Remove those fields, so that a bad value in them cannot
		// make the job unreadable.
		maps.DeleteFunc(n.keys, func(key string, member *node) bool {
			_, isNumber := member.value.(json5.Number)
			return key == "state" || strings.HasSuffix(key, "AtMs") && (!isNumber || strings.Trim(member.peek(), "0123456789") != "")
		})
		data, err := json.Marshal(n)
		if err == nil {
			err = run.Decode(data, &job)
		}
		job.ID = cmp.Or(job.ID, fmt.Sprintf("%.16x", sha256.Sum256(data)))
		job.AgentID = agentID(cmp.Or(job.AgentID, f.defaultAgent))
		switch {
		case job.Payload.Kind == "heartbeat":
			for _, row := range f.queryRows(stateDatabase, "cron_job_scratch", `SELECT content FROM cron_job_scratch WHERE job_id = ?`, job.ID) {
				f.checklists[job.AgentID] = row[0]
			}
		case n.at("declarationKey").text() != "":
			f.addNote("cron job %.80q is left out: OpenClaw or a plugin made it, for its own maintenance", n.at("name").text())
		case err != nil:
			f.addNote("cron job %.80q is left out: %v", n.at("name").text(), err)
		case !slices.ContainsFunc(f.jobs, func(other cron.Job) bool { return other.ID == job.ID }):
			if off {
				job.Enabled = new(false)
			}
			f.jobs = append(f.jobs, job)
		}
	}
	if exists(f.path("cron", "runs")) {
		f.addNote("the record of cron jobs' past runs is left out")
	}
}

// mapSchedule converts a cron job to a schedule. The schedule is paused unless the imported config
// is the active one.
func (f *Folder) mapSchedule(job cron.Job, to Target) (run.Schedule, error) {
	s, err := job.Schedule()
	if err != nil {
		return s, err
	} else if _, known := f.agents[s.Agent]; !known {
		return s, fmt.Errorf("the config has no agent %s", s.Agent)
	}
	if s.Session != "" && s.Session != session.MainKey {
		key, err := session.Parse(s.Session, s.Agent)
		if err != nil {
			return s, err
		}
		s.Session = cmp.Or(f.newKeys[key.String()], key.String())
	}
	if why := f.pauseReason(job, s.Chat); why != "" {
		f.addNote("cron job %.80q is paused, since %s", job.Name, why)
		s.Paused = true
	}
	s.Chat.Account = ""
	if s.Model != "" {
		if m, err := to.Models.Find(f.qualifyModel(s.Model)); err == nil {
			s.Model = m.Alias
		} else {
			f.addNote("cron job %.80q is paused, since its model %.80q is not configured", job.Name, s.Model)
			s.Model = ""
			s.Paused = true
		}
	}
	s.Paused = s.Paused || !to.ConfigActive
	if !s.Repeats() && s.At.Before(run.Now()) {
		return s, errors.New("its time has passed")
	}
	return cron.Prepare(s, run.Now())
}

// pauseReason says why a job must stay paused until the owner has reviewed it, or returns "".
func (f *Folder) pauseReason(job cron.Job, chat session.LastRoute) string {
	switch svc := f.services[chat.Channel]; {
	case !slices.Contains(session.Deliverable, chat.Channel):
	case svc == nil:
		return "its channel, " + string(chat.Channel) + ", is left out"
	case cmp.Or(chat.Account, svc.sourceAccount) != svc.sourceAccount:
		return "it writes from an account that is left out"
	}
	key, _ := session.Parse(job.SessionKey, job.AgentID)
	who := audience.OfSession(key.String())
	for _, svc := range f.services {
		if slices.ContainsFunc(svc.owners, func(id string) bool { return who == audience.Person(svc.name, id) }) {
			return ""
		}
	}
	if who != audience.Owner && f.newKeys[key.String()] != session.Main(job.AgentID).String() {
		return "it was made in a chat that is not the owner's, and would run with the owner's rights"
	}
	return ""
}

// importSchedules imports each job at most once, so a repeated import does not undo a change or a
// deletion in Reins.
func (f *Folder) importSchedules(ctx context.Context, to Target) error {
	var paused []string
	for _, job := range f.jobs {
		name := "schedule/" + job.ID
		if last, err := to.lastImport(ctx, name); err != nil {
			return err
		} else if !last.At.IsZero() {
			continue
		}
		s, err := f.mapSchedule(job, to)
		if err == nil && to.DB != nil {
			_, _, err = to.DB.PutSchedule(ctx, s)
			if err == nil {
				err = to.DB.MarkImported(ctx, name, store.Import{At: run.Now()})
			}
			if err != nil && run.CodeOf(err) != run.CodeConflict { // a conflict means that there are too many schedules
				return err
			}
		}
		if err != nil {
			f.addNote("cron job %.80q is left out: %v", cmp.Or(job.Name, job.ID), err)
			continue
		}
		f.Schedules++
		if !to.ConfigActive && *cmp.Or(job.Enabled, new(true)) {
			paused = append(paused, s.Name)
		}
	}
	if len(paused) > 0 {
		f.addStep("these schedules are paused, since the imported config is not active; `reins cron resume` starts each: %s",
			strings.Join(paused, ", "))
	}
	return nil
}
