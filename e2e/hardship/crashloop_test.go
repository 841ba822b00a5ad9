package hardship

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"reins/client"
	"reins/internal/core/run"
	"reins/internal/core/store"
	"reins/internal/core/store/storetest"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

// After each crash the model makes a harmless call, which succeeds, and then the fatal one again.
func TestARunThatLooksAroundBeforeEachFatalCallIsGivenUp(t *testing.T) {
	t.Parallel()
	model := modeltest.New(t, func(r modeltest.Request) modeltest.Turn {
		call := modeltest.Call{Name: "list_files", Input: `{"path":"."}`}
		if before := r.Messages[max(0, len(r.Messages)-2)]; strings.Contains(string(run.JSON(before)), call.Name) {
			call = modeltest.Call{Name: "run_command", Input: fmt.Sprintf(`{"command":"touch fatal; sleep 10%d"}`, len(r.Messages))}
		}
		return modeltest.Turn{Calls: []modeltest.Call{call}}
	})
	g := reinstest.New(t, reinstest.ModelConfig("anthropic", model.URL)+"agents: {main: {sandbox: off, workspace: ./work, policy: {default: allow}}}").Start()
	culprit := expect.Must(g.Client.Submit(t.Context(), client.RunRequest{Message: "build it"})).ID
	requireGivenUp(t, g, culprit, "the tool run_command", func() bool { return os.Remove(filepath.Join(g.Workspace, "fatal")) == nil })
}

// requireGivenUp kills and starts the gateway each time that isFatal is true, until a run has failed.
func requireGivenUp(t *testing.T, g *reinstest.Gateway, id string, cause string, isFatal func() bool) {
	deaths := 0
	reinstest.Until(t, "the run is given up", func() bool {
		if isFatal() {
			deaths++
			g.Kill()
			g.Start()
		}
		r, _ := g.Client.Run(t.Context(), id)
		return r.State == client.Failed || deaths > 8
	})
	expect.Same(t, deaths, 8)
	failure := expect.Must(g.Client.Run(t.Context(), id)).Error
	expect.Equal(t, "code", failure.Code, "crash_loop")
	expect.Contains(t, failure.Message, "died 8 times", cause)
}

// The gateway is killed whenever a request with the word "poison" reaches the model. The other runs'
// calls are slow, so they are under way at each crash unless the gateway keeps them apart.
func TestARunThatKeepsKillingTheGatewayIsGivenUpAlone(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db store.Options) {
		t.Parallel()
		var poisoned atomic.Bool
		model := modeltest.New(t, func(r modeltest.Request) modeltest.Turn {
			delay := time.After(time.Second)
			if strings.Contains(string(r.Body), "poison") {
				poisoned.Store(true)
				delay = nil
			}
			select {
			case <-delay:
			case <-r.Context.Done():
			}
			return modeltest.Turn{Text: "done"}
		})
		g := reinstest.New(t, reinstest.ModelConfig("anthropic", model.URL)+fmt.Sprintf("database: %q", db.URL)).Start()
		submit := func(session, message string) string {
			return expect.Must(g.Client.Submit(t.Context(), client.RunRequest{SessionKey: session, Message: message})).ID
		}
		bystanders := []string{submit("a", "older"), submit("b", "older")}
		culprit := submit("bad", "poison")
		bystanders = append(bystanders, submit("c", "younger"), submit("bad", "next in its session"))

		requireGivenUp(t, g, culprit, "model call", func() bool { return poisoned.Swap(false) })
		for _, id := range bystanders {
			expect.Equal(t, "a run that was beside it", expect.Must(g.Client.Wait(t.Context(), id)).Output, "done")
		}
	})
}
