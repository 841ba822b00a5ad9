package cron

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"reins/internal/core/run"
	"reins/internal/testkit/expect"
)

func TestHosts(t *testing.T) {
	hosts := expect.Must(normalizeHosts([]string{" Example.com", "example.com", "*.a.org:8443", "192.0.2.1:81", "[2001:db8::1]:81", "2001:db8::1"}))
	expect.Equal(t, "the hosts", fmt.Sprint(hosts), "[example.com *.a.org:8443 192.0.2.1:81 [2001:db8::1]:81 2001:db8::1]")
	for want, bad := range map[string][]string{
		"anybody's host": {"*", "*:443", "*.*", "**", "*.com", "a*.com"},
		"must be a host": {"a.com:0", "a.com:65536", "a.com:", "", "https://a.com", "a.com/b", "a b", "bücher.de", "me@a.com", ":80"},
	} {
		for _, host := range bad {
			_, err := normalizeHosts([]string{host})
			expect.Contains(t, fmt.Sprint(err), want)
		}
	}
	_, err := normalizeHosts(slices.Repeat([]string{"a.com"}, maxHosts+1))
	expect.Contains(t, fmt.Sprint(err), "limit of 32")
}

func TestAPatchedJobKeepsItsHostsAndItsMark(t *testing.T) {
	s := run.Schedule{Agent: "main", Message: "hi", Timing: run.Timing{Cron: "0 9 * * *"}, Hosts: []string{"a.com"}, Untrusted: []string{"mail"}}
	expect.OK(t, PatchJob(&s, []byte(`{"enabled":false}`), true))
	expect.Equal(t, "hosts and sources", fmt.Sprint(s.Hosts, s.Untrusted), "[a.com] [mail]")
}

func TestAnUnansweredStepIsTroubleAndNotAHeartbeatsReport(t *testing.T) {
	for output, want := range map[string]string{run.NoReply: "earlier", "all is well": "(Thu 1970-01-01 00:00 UTC) all is well"} {
		s := run.Schedule{Heartbeat: true, ScheduleState: run.ScheduleState{LastReport: "earlier"}}
		r := run.Run{State: run.Succeeded, Outcome: run.Outcome{Output: output}, Report: run.GuardReport{Unanswered: []string{"fetch a.com"}}}
		recordOutcome(&s, r, time.Unix(0, 0))
		expect.Equal(t, "the report", s.LastReport, want)
		expect.Contains(t, s.LastError, "fetch a.com")
	}
}
