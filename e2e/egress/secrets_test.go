package egress

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"reins/internal/testkit/expect"
	"reins/internal/testkit/machine"
)

const (
	value     = "the-real-value-5d1c8e02"
	withToken = curl + `-H "Authorization: Bearer $TOKEN" `
)

// secret gives the agent TOKEN for a server. more is further members of the secret.
func secret(s *server, more string) string {
	return fmt.Sprintf("secrets: {TOKEN: {value: %s, hosts: [%q], %s}}", value, s.host, more)
}

func TestASecretIsUsedAndNeverSeen(t *testing.T) {
	t.Parallel()
	for _, m := range machine.All() {
		t.Run(m.String(), func(t *testing.T) {
			g := newFixture(t)
			s := g.serve(echo)
			// With the leak check off, only the proxy keeps the value out of the run.
			g.configure(secret(s, "in_query: true")+", dlp: off, policy: {default: allow}", private)
			g.StartOn(m)
			id := g.submit("env", withToken+"-i "+s.URL, withToken+"--head "+s.URL, curl+s.URL+"/?key=$TOKEN")
			expect.Contains(t, g.output(id), "TOKEN=reins-secret-", "Echo: Bearer reins-secret-", "served GET / Bearer reins-secret-", "key=reins-secret-")
			expect.Equal(t, "what was sent", s.seen.String(), "GET / Bearer "+value+"\nHEAD / Bearer "+value+"\nGET /?key="+value+" \n")

			_, events := g.HTTP("GET", "/api/runs/"+id+"/events", "")
			expect.Lacks(t, events+g.Log(), value)
			for _, r := range g.model.Requests() {
				expect.Lacks(t, r.Body, value)
			}
			g.Stop()
			expect.OK(t, filepath.WalkDir(g.DataDir, func(path string, entry fs.DirEntry, err error) error {
				if err == nil && entry.Type().IsRegular() {
					expect.Lacks(t, expect.Must(os.ReadFile(path)), value)
				}
				return err
			}))
		})
	}
}

func TestOtherRequestsToASecretsHostAsk(t *testing.T) {
	g := newFixture(t)
	s := g.serve(echo)
	g.start(secret(s, ""))
	a := g.denied(withToken + "-X DELETE " + s.URL + "/repos/a")
	expect.Equal(t, "the question", a.Summary, "DELETE "+s.URL+"/repos/a")
	expect.Contains(t, a.Reason, "uses the secret TOKEN")
	expect.Contains(t, g.denied(withToken+"-H 'X-Api-Key: theirs' "+s.URL).Reason, "another credential")
	expect.Equal(t, "with no secret", g.denied(curl+s.URL+"/a").Summary, "GET "+s.URL+"/a")
	expect.Equal(t, "what was sent", s.seen.String(), "")

	id := g.submit(withToken+"-d a "+s.URL, withToken+"-d b "+s.URL)
	g.approve(g.question(id), "once")
	g.deny(g.question(id))
	expect.Contains(t, g.output(id), "served POST", "a person denied this")
	expect.Equal(t, "what was sent", s.seen.String(), "POST / Bearer "+value+"\n")
}

func TestAMisplacedPlaceholderIsRefused(t *testing.T) {
	g := newFixture(t)
	s, other := g.serve(echo), g.serve(echo)
	g.start(secret(s, "") + ", " + rules(allow(s.host), allow(other.host)))
	quiet := " -o /dev/null"
	expect.Contains(t, g.unasked(
		withToken+other.URL+quiet, withToken+"http://"+s.host+quiet, curl+s.URL+"/?key=$TOKEN"+quiet, curl+"-d $TOKEN "+s.URL+quiet, "echo $TOKEN > saved",
	), "TOKEN may go only to "+s.host, "only over https", "in_query: true", "in its body")
	expect.Contains(t, g.unasked("TOKEN=$(cat saved); "+withToken+s.URL+quiet), "from an earlier run")
	expect.Equal(t, "what was sent", s.seen.String()+other.seen.String(), "")
}

func TestUnderTheMarkAStandingApprovalCoversNoWrite(t *testing.T) {
	g := newFixture(t)
	s := g.serve(echo)
	g.start(secret(s, ""))
	write := withToken + "-d a " + s.URL
	id := g.submit(write)
	g.approve(g.question(id), "always")
	g.output(id)
	expect.Contains(t, g.unasked(write), "served POST")

	id = g.submit(withToken+s.URL, write, write)
	a := g.question(id)
	expect.Contains(t, a.Reason, "untrusted content: a download from "+s.host)
	expect.Same(t, a.Choices, []string{"run", "once"})
	g.approve(a, "run")
	expect.Equal(t, "writes", strings.Count(g.output(id), "served POST"), 2)
}
