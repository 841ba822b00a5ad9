package cron

import (
	"strings"
	"testing"
	"time"

	"reins/internal/core/run"
	"reins/internal/testkit/expect"
)

const minuteLayout = "2006-01-02T15:04Z"

func utc(text string) time.Time { return expect.Must(time.Parse(minuteLayout, text)) }

func TestFiringsFollowTheZone(t *testing.T) {
	in := func(zone, line string) run.Timing { return run.Timing{Cron: line, Timezone: zone} }
	every := func(d time.Duration, hours run.Hours) run.Timing {
		return run.Timing{Every: run.Duration(d), Anchor: utc("2027-01-01T00:10Z"), Hours: hours, Timezone: "Europe/Berlin"}
	}
	const newYork = "America/New_York"
	// Each case is a moment, and the firings that follow it.
	for name, c := range map[string]struct {
		run.Timing
		times string
	}{
		"nine stays nine":                 {in(newYork, "0 9 * * *"), "2027-03-13T00:00Z 2027-03-13T14:00Z 2027-03-14T13:00Z"},
		"a repeated hour fires once":      {in(newYork, "30 1 * * *"), "2027-11-07T00:00Z 2027-11-07T05:30Z 2027-11-08T06:30Z"},
		"and not again from within it":    {in(newYork, "30 1 * * *"), "2027-11-07T06:10Z 2027-11-08T06:30Z"},
		"east of Greenwich too":           {in("Europe/Berlin", "30 2 * * *"), "2027-10-30T12:00Z 2027-10-31T00:30Z 2027-11-01T01:30Z"},
		"a skipped hour fires at once":    {in(newYork, "0,30 2,3 * * *"), "2027-03-14T00:00Z 2027-03-14T07:00Z 2027-03-14T07:30Z 2027-03-15T06:00Z"},
		"in the east as well":             {in("Europe/Berlin", "30 2 * * *"), "2027-03-27T12:00Z 2027-03-28T01:00Z 2027-03-29T00:30Z"},
		"a day with no midnight":          {in("America/Santiago", "@daily"), "2027-09-04T12:00Z 2027-09-05T04:00Z 2027-09-06T03:00Z"},
		"a change of half an hour":        {in("Australia/Lord_Howe", "45 1 * * *"), "2027-04-03T00:00Z 2027-04-03T14:45Z 2027-04-04T15:15Z"},
		"hourly goes through both":        {in(newYork, "30 * * * *"), "2027-11-07T05:00Z 2027-11-07T05:30Z 2027-11-07T06:30Z 2027-11-07T07:30Z"},
		"seven is Sunday":                 {in("UTC", "0 9 * * 6-7"), "2027-01-01T00:00Z 2027-01-02T09:00Z 2027-01-03T09:00Z 2027-01-09T09:00Z"},
		"a step that lands on Sunday":     {in("UTC", "0 9 * * 1-7/3"), "2027-01-01T00:00Z 2027-01-03T09:00Z 2027-01-04T09:00Z 2027-01-07T09:00Z"},
		"and one that does not":           {in("UTC", "0 9 * * tue-sun/2"), "2027-01-01T00:00Z 2027-01-02T09:00Z 2027-01-05T09:00Z"},
		"names, seconds and tabs":         {in("UTC", "0 0\t9 * JAN Sat-Sun"), "2027-01-01T00:00Z 2027-01-02T09:00Z 2027-01-03T09:00Z"},
		"a leap day":                      {in("UTC", "0 0 29 2 *"), "2028-03-01T00:00Z 2032-02-29T00:00Z"},
		"an interval does not drift":      {every(time.Hour, ""), "2027-03-28T00:47Z 2027-03-28T01:10Z 2027-03-28T02:10Z"},
		"an interval waits for its hours": {every(time.Hour, "08:00-22:00"), "2027-01-05T20:00Z 2027-01-05T20:10Z 2027-01-06T07:00Z 2027-01-06T07:10Z"},
		"hours that span midnight":        {every(time.Hour, "23:00-01:00"), "2027-01-05T22:30Z 2027-01-05T23:10Z 2027-01-06T22:00Z"},
	} {
		times := strings.Fields(c.times)
		for i, want := range times[1:] {
			expect.Equal(t, name, expect.Must(nextFiring(c.Timing, utc(times[i]))).UTC().Format(minuteLayout), want)
		}
	}
}

func TestParseTime(t *testing.T) {
	for text, want := range map[string]string{
		"20m": "2027-03-13T15:20Z", "+2d": "2027-03-15T15:00Z", "17:30": "2027-03-13T22:30Z", "9:00": "2027-03-14T13:00Z",
		"2027-07-01 09:00": "2027-07-01T13:00Z", "2027-07-01T09:00:00.000Z": "2027-07-01T09:00Z", "2027-07-01T09:00+02:00": "2027-07-01T07:00Z",
	} {
		expect.Equal(t, text, expect.Must(ParseTime(text, "America/New_York", utc("2027-03-13T15:00Z"))).UTC().Format(minuteLayout), want)
	}
}

func TestTheHostsZoneIsStored(t *testing.T) {
	for value, want := range map[string]string{
		"Asia/Tokyo": "Asia/Tokyo", ":/usr/share/zoneinfo/Europe/Oslo": "Europe/Oslo", "": "UTC", "nonsense": "UTC",
	} {
		t.Setenv("TZ", value)
		expect.Equal(t, value, expect.Must(Prepare(run.Schedule{Message: "m", Timing: run.Timing{Cron: "@daily"}}, run.Now())).Timezone, want)
	}
}

func prepareJob(text string, now time.Time) (s run.Schedule, err error) {
	var j Job
	err = run.Decode([]byte(text), &j)
	if err == nil {
		s, err = j.Schedule()
	}
	if err != nil {
		return s, err
	}
	return Prepare(s, now)
}

func TestRefusalsNameTheCause(t *testing.T) {
	const hourly = `"schedule":{"kind":"every","everyMs":3600000}`
	for fields, want := range map[string]string{
		`"schedule":{"kind":"cron","expr":"0 9 * *"}`:                   "is not a cron line",
		`"schedule":{"kind":"cron","expr":"TZ=UTC"}`:                    "is not a cron line",
		`"schedule":{"kind":"cron","expr":"* * * * * *"}`:               "more than once a minute",
		`"schedule":{"kind":"cron","expr":"@every 1s"}`:                 "goes under every",
		`"schedule":{"kind":"cron","expr":"0 0 31 2 *"}`:                "names no date",
		`"schedule":{"kind":"cron","expr":"@daily","tz":"Mars/Base"}`:   "is not a time zone",
		`"schedule":{"kind":"every","everyMs":59000}`:                   "1m or more",
		`"schedule":{"kind":"every","everyMs":9000000000000000000}`:     "100 years",
		`"schedule":{"kind":"at","at":"2026-01-01T00:00:00Z"}`:          "has passed",
		`"schedule":{"kind":"at","at":"teatime"}`:                       "is not a time",
		`"schedule":{"kind":"on-exit"}`:                                 "use at, every or cron",
		`"name":"no timing"`:                                            "exactly one of",
		hourly + `,"payload":{"kind":"command"}`:                        "use agentTurn",
		hourly + `,"payload":{"toolsAllow":["read"]}`:                   "toolsAllow",
		hourly + `,"payload":{"message":" "}`:                           "message is empty",
		hourly + `,"trigger":{"script":"x"}`:                            "trigger",
		hourly + `,"delivery":{"mode":"webhook"}`:                       "use announce",
		hourly + `,"delivery":{"channel":"fax"}`:                        "unknown channel",
		hourly + `,"sessionTarget":"session:agent:other:main"`:          "does not belong",
		hourly + `,"description":"` + strings.Repeat("x", 16<<10) + `"`: "16 KiB",
	} {
		if _, err := prepareJob(`{"payload":{"message":"m"},`+fields+`}`, utc("2027-01-01T00:00Z")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.100s: got %v, want %q", fields, err, want)
		}
	}
}

// FuzzJob checks that an accepted job first fires in the future, and that converting it to a Job
// and back changes nothing.
func FuzzJob(f *testing.F) {
	f.Add(`{"schedule":{"kind":"cron","expr":"30 1 * * 1-7","tz":"America/New_York"},"sessionTarget":"main","payload":{"kind":"systemEvent","text":"t"}}`)
	f.Add(`{"schedule":{"kind":"every","everyMs":60000,"anchorMs":5},"payload":{"message":"m","channel":"telegram","to":42,"timeoutSeconds":9}}`)
	f.Add(`{"schedule":{"kind":"at","at":"2030-01-01T00:00:00Z"},"enabled":false,"payload":{"message":"m"},"delivery":{"mode":"announce","to":"1","threadId":7}}`)
	f.Fuzz(func(t *testing.T, text string) {
		now := utc("2027-01-01T00:00Z")
		s, err := prepareJob(text, now)
		if err != nil {
			return
		}
		if !s.Paused && s.Repeats() && !s.NextAt.After(now) {
			t.Errorf("the first firing is at %v", s.NextAt)
		}
		for _, openClaw := range []bool{false, true} {
			again := s
			expect.OK(t, PatchJob(&again, []byte(`{}`), openClaw))
			expect.Equal(t, "the schedule", string(run.JSON(again)), string(run.JSON(s)))
		}
	})
}
