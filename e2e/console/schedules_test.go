package console

import (
	"testing"

	"github.com/chromedp/chromedp/kb"

	"reins/client"
	"reins/internal/testkit/expect"
)

func TestSchedules(t *testing.T) {
	g := start(t, "/schedules", nil)
	g.waitText("Nothing is scheduled")
	g.press("New schedule")
	g.fill("Name", "Briefing")
	g.fill("Message", "the news")
	g.fill("Time zone", "Asia/Tokyo")
	g.fill("Cron line", "0 25 * * *")
	g.allowFailures(badRequest)
	g.press("Create schedule")
	g.waitContains(`texts("dialog [role=alert]")`, "is not a cron line")
	g.fill("Cron line", "0 9 1 1 *")
	g.keys(kb.Enter)
	g.waitContains(`texts("tbody tr")`, "Briefing", "active", "cron 0 9 1 1 * (Asia/Tokyo)")

	g.press("Briefing")
	g.waitCard("Recent firings", "It has not fired yet")
	g.press("Run now")
	g.waitCard("Recent firings", "just now")
	g.press("Pause")
	g.waitEqual(`!control("Resume")`, false)
	g.press("Edit")
	g.tabTo("Fires")
	g.keys(kb.End)
	g.fill("Time", "2099-01-31 09:00")
	g.press("Save")
	g.waitText("once, Sat 2099-01-31 09:00 JST")
	s := expect.Must(g.Client.Schedules(t.Context(), "", client.Page{})).Schedules[0]
	expect.Equal(t, "the time", s.At+s.Cron, "2099-01-31T00:00:00Z")
	expect.Equal(t, "paused", s.Paused, true)

	g.allowFailures("status of 404") // a refresh may race with the deletion
	g.press("Delete")
	g.press("Delete schedule")
	g.waitText("Nothing is scheduled")
}
