package cron

import (
	"cmp"
	"encoding/json"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"reins/internal/core/run"
	"reins/internal/core/session"
)

// Job is a schedule in the format of Clawdbot and OpenClaw, as used in their files and their
// protocol.
type Job struct {
	ID             string          `json:"id"`
	AgentID        string          `json:"agentId"`
	Name           string          `json:"name"`
	Description    string          `json:"description,omitempty"`
	Enabled        *bool           `json:"enabled"`
	DeleteAfterRun bool            `json:"deleteAfterRun"`
	CreatedAt      int64           `json:"createdAtMs"`
	UpdatedAt      int64           `json:"updatedAtMs"`
	When           JobTiming       `json:"schedule"`
	SessionTarget  string          `json:"sessionTarget"`
	SessionKey     string          `json:"sessionKey,omitempty"`
	WakeMode       string          `json:"wakeMode"`
	Payload        JobPayload      `json:"payload"`
	Delivery       *JobDelivery    `json:"delivery,omitempty"`
	Trigger        json.RawMessage `json:"trigger,omitempty"`
	State          JobState        `json:"state"`
}

// JobTiming is when a Job fires. Clawdbot has AtMS where OpenClaw has At.
type JobTiming struct {
	Kind     string `json:"kind"`
	At       string `json:"at,omitempty"`
	AtMS     int64  `json:"atMs,omitempty"`
	EveryMS  int64  `json:"everyMs,omitempty"`
	AnchorMS int64  `json:"anchorMs,omitempty"`
	Expr     string `json:"expr,omitempty"`
	Zone     string `json:"tz,omitempty"`
}

// JobPayload is what a Job does. Clawdbot also keeps the delivery settings here.
type JobPayload struct {
	Kind     string       `json:"kind"`
	Text     string       `json:"text,omitempty"`
	Message  string       `json:"message,omitempty"`
	Model    string       `json:"model,omitempty"`
	Thinking run.Thinking `json:"thinking,omitempty"`
	Timeout  float64      `json:"timeoutSeconds,omitempty"`

	Deliver  *bool          `json:"deliver,omitempty"`
	Channel  string         `json:"channel,omitempty"`
	Provider string         `json:"provider,omitempty"` // Channel's name in the oldest files
	To       stringOrNumber `json:"to,omitempty"`

	ToolsAllow   []string `json:"toolsAllow,omitempty"`
	DefaultTools bool     `json:"toolsAllowIsDefault,omitempty"`
}

// JobDelivery is where OpenClaw sends a Job's reply.
type JobDelivery struct {
	Mode    string         `json:"mode"`
	Channel string         `json:"channel,omitempty"`
	To      stringOrNumber `json:"to,omitempty"`
	Account string         `json:"accountId,omitempty"`
	Thread  stringOrNumber `json:"threadId,omitempty"`
}

// JobState describes a Job's last and next runs.
type JobState struct {
	NextRunAt     int64  `json:"nextRunAtMs,omitempty"`
	RunningAt     int64  `json:"runningAtMs,omitempty"`
	LastRunAt     int64  `json:"lastRunAtMs,omitempty"`
	LastStatus    string `json:"lastStatus,omitempty"`
	LastRunStatus string `json:"lastRunStatus,omitempty"`
	LastError     string `json:"lastError,omitempty"`
	Errors        int    `json:"consecutiveErrors,omitempty"`
}

// stringOrNumber is an id that JSON may hold as a string or a number.
type stringOrNumber string

func (id *stringOrNumber) UnmarshalJSON(data []byte) error {
	*id = stringOrNumber(strings.TrimSpace(gjson.ParseBytes(data).String()))
	return nil
}

// Schedule converts the job to a schedule, which still needs Prepare. It rejects features that
// Reins does not support.
func (j Job) Schedule() (s run.Schedule, err error) {
	p := j.Payload
	s = run.Schedule{
		ID: j.ID, Agent: j.AgentID, Name: j.Name, Description: j.Description, Paused: j.Enabled != nil && !*j.Enabled,
		DeleteAfterRun: j.DeleteAfterRun, CreatedAt: fromMillis(j.CreatedAt), UpdatedAt: fromMillis(j.UpdatedAt),
		Message: cmp.Or(p.Message, p.Text), Model: p.Model, Thinking: p.Thinking,
		Timeout: run.Duration(min(max(p.Timeout, 0), 1e9) * float64(time.Second)),
	}
	switch {
	case p.Kind == "systemEvent":
		s.Message = cmp.Or(p.Text, p.Message)
	case p.Kind != "" && p.Kind != "agentTurn":
		return s, invalid("a payload of kind %.40q is not supported: use agentTurn or systemEvent", p.Kind)
	}
	if p.ToolsAllow != nil && !p.DefaultTools && strings.Join(p.ToolsAllow, "") != "*" {
		return s, invalid("toolsAllow is not supported: give the job to an agent whose policy allows only those tools")
	}
	if gjson.ParseBytes(j.Trigger).IsObject() {
		return s, invalid("a trigger script is not supported: have the message say when there is nothing to do")
	}
	s.Session, err = j.session()
	if err != nil {
		return s, err
	}
	s.Deliver, s.Chat, err = j.delivery(s.Session == session.MainKey)
	if err != nil {
		return s, err
	}
	s.Timing, err = j.When.timing()
	return s, err
}

func (j Job) session() (string, error) {
	switch named, isNamed := strings.CutPrefix(j.SessionTarget, "session:"); {
	case isNamed:
		return named, nil
	case j.SessionTarget == "current":
		return j.SessionKey, nil
	case j.SessionTarget == "main", j.SessionTarget == "" && j.Payload.Kind == "systemEvent":
		return session.MainKey, nil
	case j.SessionTarget == "isolated", j.SessionTarget == "":
		return "", nil
	}
	return "", invalid("%.40q is not a sessionTarget: use main, isolated, current or session:<key>", j.SessionTarget)
}

func (j Job) delivery(inMain bool) (deliver bool, chat session.LastRoute, err error) {
	p := j.Payload
	d := j.Delivery
	if d == nil {
		d = &JobDelivery{Mode: "none", Channel: cmp.Or(p.Channel, p.Provider), To: p.To}
		if *cmp.Or(p.Deliver, new(inMain || p.To != "")) {
			d.Mode = "announce"
		}
	}
	if d.Mode != "none" && d.Mode != "announce" && d.Mode != "" {
		return false, chat, invalid("a delivery of mode %.40q is not supported: use announce or none", d.Mode)
	}
	chat = session.LastRoute{To: string(d.To), Account: d.Account, Thread: string(d.Thread)}
	chat.Channel, err = session.ParseChannel(d.Channel)
	if err != nil {
		return false, chat, invalid("%v", err)
	}
	return d.Mode != "none", chat, nil
}

func (jt JobTiming) timing() (t run.Timing, err error) {
	t.Timezone = strings.TrimSpace(jt.Zone)
	switch {
	case jt.Kind == "cron", jt.Kind == "" && jt.Expr != "":
		t.Cron = jt.Expr
	case jt.Kind == "every", jt.Kind == "" && jt.EveryMS != 0:
		t.Every = run.Duration(min(max(jt.EveryMS, 1), 1<<43)) * run.Duration(time.Millisecond) // clamped to avoid overflow
		t.Anchor = fromMillis(jt.AnchorMS)
	case jt.Kind != "at" && jt.Kind != "":
		err = invalid("a schedule of kind %.40q is not supported: use at, every or cron", jt.Kind)
	case jt.At != "":
		t.At, err = ParseTime(jt.At, t.Timezone, run.Now())
	default:
		t.At = fromMillis(jt.AtMS)
	}
	return t, err
}

func fromMillis(ms int64) time.Time {
	if ms <= 0 || ms >= 1<<47 {
		return time.Time{}
	}
	return time.UnixMilli(ms).UTC()
}

func toMillis(t time.Time) int64 { return max(0, t.UnixMilli()) }

// JobOf converts a schedule to OpenClaw's format, or to Clawdbot's if openClaw is false.
func JobOf(s run.Schedule, openClaw bool) Job {
	j := Job{
		ID: s.ID, AgentID: s.Agent, Name: s.Name, Description: s.Description, Enabled: new(!s.Paused), DeleteAfterRun: s.DeleteAfterRun,
		CreatedAt: toMillis(s.CreatedAt), UpdatedAt: toMillis(s.UpdatedAt), SessionTarget: "session:" + s.Session, WakeMode: "now",
		Payload: JobPayload{Kind: "agentTurn", Message: s.Message, Model: s.Model, Thinking: s.Thinking, Timeout: time.Duration(s.Timeout).Seconds()},
		State: JobState{
			NextRunAt: toMillis(s.NextAt), LastRunAt: toMillis(s.FiredAt),
			LastStatus: JobStatus(s.LastOutcome), LastRunStatus: JobStatus(s.LastOutcome), LastError: s.LastError, Errors: s.Failures,
		},
	}
	if s.OpenRun != "" {
		j.State.RunningAt = j.State.LastRunAt
	}
	if s.Session == "" {
		j.SessionTarget = "isolated"
	} else if key, _ := session.Parse(s.Session, s.Agent); key.IsMain() {
		j.SessionTarget = "main"
		j.Payload.Kind = "systemEvent"
		j.Payload.Text = s.Message
		j.Payload.Message = ""
	}
	switch {
	case s.Cron != "":
		j.When = JobTiming{Kind: "cron", Expr: s.Cron, Zone: s.Timezone}
	case s.Repeats():
		j.When = JobTiming{Kind: "every", EveryMS: time.Duration(s.Every).Milliseconds(), AnchorMS: toMillis(s.Anchor)}
	case openClaw:
		j.When = JobTiming{Kind: "at", At: s.At.UTC().Format("2006-01-02T15:04:05.000Z")}
	default:
		j.When = JobTiming{Kind: "at", AtMS: toMillis(s.At)}
	}
	d := JobDelivery{
		Mode: "none", Channel: cmp.Or(string(s.Chat.Channel), "last"),
		To: stringOrNumber(s.Chat.To), Account: s.Chat.Account, Thread: stringOrNumber(s.Chat.Thread),
	}
	if s.Deliver {
		d.Mode = "announce"
	}
	if openClaw {
		j.Delivery = &d
	} else {
		j.Payload.Deliver = &s.Deliver
		j.Payload.Channel = d.Channel
		j.Payload.To = d.To
	}
	return j
}

// JobStatus returns the Job format's name for a run's final state.
func JobStatus(s run.State) string {
	return map[run.State]string{run.Succeeded: "ok", run.Failed: "error", run.Cancelled: "skipped"}[s]
}

// PatchJob applies a JSON merge patch, written in the Job format, to a schedule. Fields that a Job
// cannot express keep their values.
func PatchJob(s *run.Schedule, patch json.RawMessage, openClaw bool) error {
	base := JobOf(*s, openClaw)
	given := gjson.ParseBytes(patch)
	if !given.IsObject() {
		return invalid("patch must be an object")
	}
	if given.Get("schedule.kind").Exists() {
		base.When = JobTiming{}
	}
	if given.Get("payload.text").Str+given.Get("payload.message").Str != "" {
		base.Payload.Text, base.Payload.Message = "", ""
	}
	movesToMain := given.Get("sessionTarget").Str == "main" && base.SessionTarget != "main"
	if movesToMain || given.Get("payload.to").String() != "" { // either implies delivery, unless the patch turns it off
		base.Delivery = nil
		base.Payload.Deliver = nil
	}
	var j Job
	if err := run.Decode(run.Merge(run.JSON(base), patch), &j); err != nil {
		return err
	}
	patched, err := j.Schedule()
	if err != nil {
		return err
	}
	if j.SessionTarget == base.SessionTarget && agentID(patched.Agent) == s.Agent {
		patched.Session = s.Session
	}
	if j.Delivery == nil && patched.Chat.Channel == s.Chat.Channel && patched.Chat.To == s.Chat.To {
		patched.Chat = s.Chat
	}
	patched.ID = s.ID
	patched.CreatedAt = s.CreatedAt
	patched.UpdatedAt = s.UpdatedAt
	patched.Hours = s.Hours
	patched.Hosts = s.Hosts
	patched.Untrusted = s.Untrusted
	patched.AgentWrote = s.AgentWrote
	patched.Creator = s.Creator
	patched.Heartbeat = s.Heartbeat
	patched.ScheduleState = s.ScheduleState
	patched.Timezone = cmp.Or(patched.Timezone, s.Timezone)
	*s = patched
	return nil
}
