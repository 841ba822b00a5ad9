package hardship

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"reins/client"
	"reins/internal/core/store"
	"reins/internal/core/store/storetest"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

// The gateway is killed whenever a request with the word "poison" reaches the model. The other runs'
// calls are slow, so they are under way at each crash unless the gateway keeps them apart.
func TestARunThatKeepsKillingTheGatewayIsGivenUpAlone(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db store.Options) {
		t.Parallel()
		poisoned := make(chan struct{}, 100)
		model := modeltest.New(t, func(r modeltest.Request) modeltest.Turn {
			delay := time.After(time.Second)
			if strings.Contains(string(r.Body), "poison") {
				poisoned <- struct{}{}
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

		deaths := 0
		reinstest.Until(t, "the run is given up", func() bool {
			select {
			case <-poisoned:
				deaths++
				g.Kill()
				g.Start()
			default:
			}
			r, _ := g.Client.Run(t.Context(), culprit)
			return r.State == client.Failed || deaths > 6
		})
		expect.Equal(t, "deaths", deaths, 6)
		failure := expect.Must(g.Client.Run(t.Context(), culprit)).Error
		expect.Equal(t, "code", failure.Code, "crash_loop")
		expect.Contains(t, failure.Message, "died 6 times", "model call")
		for _, id := range bystanders {
			expect.Equal(t, "a run that was beside it", expect.Must(g.Client.Wait(t.Context(), id)).Output, "done")
		}
	})
}
