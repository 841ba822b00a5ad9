package interop

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/tidwall/gjson"

	"reins/client"
	"reins/internal/core/run"
	"reins/internal/ingress/channel/teams/teamstest"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/reinstest"
	"reins/interop/peer"
)

// TestTeamsPlayground drives Microsoft's Agents Playground in a browser. Offline, the Playground
// sends activities without a token, so a proxy signs them with a key that the fake Teams service
// publishes.
func TestTeamsPlayground(t *testing.T) {
	if os.Getenv("WITH_AGENTS_PLAYGROUND") == "" {
		t.Skip("opt-in: read the Playground's licence, and set WITH_AGENTS_PLAYGROUND=1 here and for interop/install")
	}
	p := installed(t, peer.Playground)
	authority := teamstest.New(t)
	page := reinstest.New(t, "").URL // a port that stays free
	g := teamsGateway(t, authority, page+"/_connector")

	var signing atomic.Bool
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		authorization := r.Header.Get("Authorization")
		if signing.Load() {
			authorization = teamstest.Sign(teamstest.TeamsKey, teamstest.Claims(gjson.GetBytes(body, "serviceUrl").Str))
		}
		if r.Method == http.MethodPost {
			w.WriteHeader(cmp.Or(authority.Post(authorization, body), http.StatusBadGateway))
		}
	}))
	t.Cleanup(proxy.Close)
	authority.SetEndpoint(g.URL + "/channels/msteams")
	startPlayground(t, p, page, proxy.URL)
	b := openPage(t, page)

	b.send("unsigned")
	reinstest.Until(t, "two events of the installation and the message are refused", func() bool {
		return slices.ContainsFunc(teamsStatus(t, g).Ignored, func(i client.Ignored) bool {
			return strings.Contains(i.Reason, "not signed") && i.Count >= 3
		})
	})
	if runs, err := g.Client.Runs(t.Context(), client.RunQuery{}); err != nil || len(runs.Runs) > 0 {
		t.Fatalf("an unsigned message started %+v (%v)", runs.Runs, err)
	}

	signing.Store(true)
	// Reins has accepted no message from the owner yet, so it must create the chat. Unlike Teams,
	// the Playground cannot find a user by object id, so the target is a member id.
	output(t, g.Command("channels", "send", "--to", "user:"+teamstest.Member(teamstest.Owner), "**first** word, a<b & x_y_z"))
	b.waitFor(`[...document.querySelectorAll("strong")].some((e) => e.innerText === "first")`)
	b.waitForText("first word, a<b & x_y_z")
	b.send("hello")
	b.waitForText("heard: hello")

	b.send("command")
	b.press("Once")
	b.waitForText("the tool is done")
	if ran, _ := os.ReadFile(filepath.Join(g.Workspace, "ran.txt")); string(ran) != "x\n" {
		t.Errorf("the approved command wrote %q", ran)
	}

	b.click(`button[aria-label="Group"]`)
	b.mention("in the group")
	b.click(sendButton)
	b.waitForText("heard: owner: in the group")

	b.click(`button[aria-label="Team - News"]`)
	b.waitForText("Post")
	b.mention("in the channel")
	b.press("Post")
	b.waitForText("heard: owner: in the channel")
}

func teamsGateway(t *testing.T, authority *teamstest.Fake, connector string) *reinstest.Gateway {
	model := modeltest.New(t, func(r modeltest.Request) modeltest.Turn {
		switch last := r.Last(); {
		case last.Role == run.RoleTool:
			return modeltest.Turn{Text: "the tool is done"}
		case strings.HasSuffix(last.Text(), "command"):
			return modeltest.Turn{Calls: []modeltest.Call{{Name: "run_command", Input: `{"command":"echo x >> ran.txt"}`}}}
		default:
			return modeltest.Turn{Text: "heard: " + last.Text()}
		}
	})
	g := reinstest.New(t, reinstest.ModelConfig("openai", model.URL)+fmt.Sprintf(`agents:
  main: {model: test, workspace: ./work, sandbox: off}
channels:
  msteams: {%s, owner: %s, groups: [%q, %q]}`,
		strings.Replace(authority.Settings(), authority.URL+"/teams", connector, 1), teamstest.Owner, teamstest.GroupChat, teamstest.Team))
	g.Start()
	reinstest.Until(t, "the channel is connected", func() bool { return teamsStatus(t, g).State == "connected" })
	return g
}

func teamsStatus(t *testing.T, g *reinstest.Gateway) client.Channel {
	list, err := g.Client.Channels(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return list.Channels[slices.IndexFunc(list.Channels, func(c client.Channel) bool { return c.Name == "msteams" })]
}

// startPlayground configures the Playground with ids in the formats that Teams uses, which its
// default ids do not follow.
func startPlayground(t *testing.T, p *peer.Peer, address, endpoint string) {
	type object = teamstest.Object
	person := func(name, id string) object {
		mail := name + "@example.com"
		return object{
			"id": teamstest.Member(id), "aadObjectId": id, "name": name, "givenName": name, "surname": name, "email": mail, "userPrincipleName": mail,
		}
	}
	var others []object
	for i := range 5 { // the Playground requires exactly five
		others = append(others, person(fmt.Sprint("user", i), fmt.Sprint(teamstest.Guest[:35], i)))
	}
	config, _ := json.Marshal(object{
		"version": "0.1.0", "tenantId": teamstest.Tenant, "bot": object{"id": "28:" + teamstest.AppID, "name": "Reins"},
		"currentUser": person("owner", teamstest.Owner), "users": others,
		"personalChat": object{"id": teamstest.Chat(teamstest.Owner)}, "groupChat": object{"id": teamstest.GroupChat, "name": "Group"},
		"team": object{"id": teamstest.Team, "name": "Team", "aadGroupId": teamstest.UnknownSender, "channels": []object{{"id": teamstest.Channel, "name": "News"}}},
	})
	cmd := p.Command(t.Context(), "--disable-telemetry", "--channel-id", "msteams", "--app-endpoint", endpoint,
		"--port", address[strings.LastIndex(address, ":")+1:], "--service-url", address+"/_connector")
	if err := os.WriteFile(filepath.Join(cmd.Dir, ".m365agentsplayground.yml"), config, 0o600); err != nil {
		t.Fatal(err)
	}
	var printed reinstest.Output
	cmd.Stdout = &printed
	cmd.Stderr = &printed
	cmd.Env = append(cmd.Env, "TEAMSAPPTESTER_BROWSER=none")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Wait()
		if t.Failed() {
			t.Logf("the Playground printed:\n%s", printed.String())
		}
	})
	reinstest.Until(t, "the Playground listens", func() bool { return strings.Contains(printed.String(), "Listening on") })
}

const sendButton = `button[aria-label="Send Message"]`

// chatPage is the Playground in a browser.
type chatPage struct {
	t   *testing.T
	ctx context.Context
}

func openPage(t *testing.T, address string) chatPage {
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("the Playground is a web page, and chromium is not on the PATH")
	}
	allocator, release := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.NoSandbox, chromedp.WindowSize(1400, 1200), chromedp.Env("HOME="+t.TempDir()))...)
	ctx, cancel := chromedp.NewContext(allocator)
	t.Cleanup(func() {
		_ = chromedp.Cancel(ctx)
		cancel()
		release()
	})
	if err := chromedp.Do(ctx); err != nil {
		t.Fatalf("start the browser: %v", err)
	}
	b := chatPage{t, ctx}
	b.do(chromedp.Navigate(address))
	b.click(`button[title="Hide log panel"]`) // the log has every message's text, which would satisfy waitForText
	return b
}

func (b chatPage) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithCancel(b.ctx)
	defer cancel()
	defer context.AfterFunc(bounded(b.t), cancel)()
	if err := chromedp.Do(ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

func (b chatPage) waitFor(condition string) {
	b.t.Helper()
	reinstest.Until(b.t, condition, func() bool {
		holds, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+condition+")"))
		return holds
	})
}

func (b chatPage) waitForText(text string) {
	b.t.Helper()
	b.waitFor(fmt.Sprintf("document.body.innerText.includes(%q)", text))
}

func (b chatPage) click(selector string) {
	b.t.Helper()
	b.waitFor(fmt.Sprintf("document.querySelector(%q)", selector))
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

// press clicks the last element whose whole text is text.
func (b chatPage) press(text string) {
	b.t.Helper()
	b.waitFor(fmt.Sprintf(`[...document.querySelectorAll("body *")].findLast((e) => e.innerText?.trim() === %q).click() ?? true`, text))
}

func (b chatPage) write(text string) {
	b.t.Helper()
	b.click(`[role="textbox"][data-lexical-editor]`)
	b.do(chromedp.KeyEvent(text))
}

func (b chatPage) send(text string) {
	b.t.Helper()
	b.write(text)
	b.click(sendButton)
}

// mention writes a message to the bot, and does not send it.
func (b chatPage) mention(text string) {
	b.t.Helper()
	b.write("@Rei")
	b.press("Reins") // the suggestion, in a chat that is still empty
	b.do(chromedp.KeyEvent(" " + text))
}
