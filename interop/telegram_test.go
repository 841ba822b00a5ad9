package interop

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"reins/internal/core/run"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/reinstest"
)

// telegramScript is telegram-test-api's server, and two people who write to the bot.
const telegramScript = `
import TelegramServer from "telegram-test-api";

const [url, token] = process.argv.slice(1);
const server = new TelegramServer({ host: "127.0.0.1", port: Number(new URL(url).port), storeTimeout: 600 });
await server.start();
const person = (id) => server.getClient(token, { userId: id, chatId: id, timeout: 60_000 });
const [owner, stranger] = [person(1), person(2)];
async function hear(client, count = 1) {
  const messages = [];
  while (messages.length < count) messages.push(...(await client.getUpdates()).result.map((update) => update.message));
  return messages;
}

await owner.sendMessage(owner.makeMessage("hello"));
const [reply] = await hear(owner);
console.log(reply.text, JSON.stringify(reply.entities));

await owner.sendCommand(owner.makeCommand("/status@TestNameBot"));
console.log((await hear(owner))[0].text.split("\n")[0]);

await owner.sendMessage(owner.makeMessage("command"));
const [approve] = (await hear(owner))[0].reply_markup.inline_keyboard[0];
await owner.sendCallback(owner.makeCallbackQuery(approve.callback_data));
console.log((await hear(owner, 2)).map((message) => message.text).sort().join(" "));

await stranger.sendMessage(stranger.makeMessage("let me in"));
console.log((await hear(stranger))[0].text.split(".")[0]);
process.exit();
`

func TestTelegramAgainstAnotherServer(t *testing.T) {
	script := node(t)
	word := rand.Text()
	token := "666:" + rand.Text()
	model := modeltest.New(t, func(r modeltest.Request) modeltest.Turn {
		switch last := r.Last(); {
		case last.Role == run.RoleTool:
			return modeltest.Turn{Text: "Done."}
		case strings.HasSuffix(last.Text(), "command"):
			return modeltest.Turn{Calls: []modeltest.Call{{Name: "run_command", Input: `{"command":"echo x > ran.txt"}`}}}
		}
		return modeltest.Turn{Text: "**Hi** " + word}
	})
	server := reinstest.New(t, "").URL // a port that stays free
	const config = "agents:\n  main: {model: test, workspace: ./work, sandbox: off}\nchannels:\n  telegram: {token: %q, api_url: %q, owner: 1}"
	g := reinstest.New(t, reinstest.ModelConfig("openai", model.URL)+fmt.Sprintf(config, token, server)).Start()

	want := "Hi " + word + ` [{"type":"bold","offset":0,"length":2}]` + "\nAgent: main\nApproved once. Done.\nThis assistant is private\n"
	if got := script(telegramScript, server, token); got != want {
		t.Errorf("the people saw\n%swant\n%s", got, want)
	}
	if _, err := os.Stat(filepath.Join(g.Workspace, "ran.txt")); err != nil {
		t.Errorf("the approved command did not run: %v", err)
	}
}
