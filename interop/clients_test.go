package interop

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"reins/client"
	"reins/interop/peer"
)

func TestAgentCommand(t *testing.T) {
	eachCLI(t, func(t *testing.T, p *peer.Peer, g *gateway) {
		for _, message := range []string{greet, readNote} {
			g.requireTurn(t, message, output(t, p.Command(bounded(t), "agent", "--agent", "main", "--message", message)))
		}
	})
}

func TestGatewayCall(t *testing.T) {
	eachCLI(t, func(t *testing.T, p *peer.Peer, g *gateway) {
		params := fmt.Sprintf(`{"message": %q, "sessionKey": "main", "idempotencyKey": "call-1"}`, readNote)
		g.requireTurn(t, readNote, output(t, p.Command(bounded(t),
			"gateway", "call", "agent", "--url", g.socket, "--token", g.Token, "--expect-final", "--json", "--params", params)))
	})
}

func TestHealthCommand(t *testing.T) {
	eachCLI(t, func(t *testing.T, p *peer.Peer, g *gateway) {
		key := g.Run(client.RunRequest{Message: greet, SessionKey: "checkup"}).SessionKey
		if printed := output(t, p.Command(bounded(t), "health")); !strings.Contains(printed, key) {
			t.Errorf("health does not show the session %s:\n%s", key, printed)
		}
		if printed := output(t, p.Command(bounded(t), "health", "--json")); !gjson.Get(printed, "ok").Bool() {
			t.Errorf("health --json is not ok:\n%s", printed)
		}
	})
}

const chatScript = `
import { OpenClawClient } from "openclaw-node";

const [url, token, message] = process.argv.slice(1);
const client = new OpenClawClient({ url, token });
await client.connect();
console.log(await client.chatSync(message, { sessionKey: "main" }));
await client.disconnect();
`

func TestOpenClawNode(t *testing.T) {
	script := node(t)
	g := startGateway(t)
	for _, message := range []string{greet, readNote} {
		g.requireTurn(t, message, script(chatScript, g.socket, g.Token, message))
	}
}
