package coding

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
)

const acpFlag = "--acp-agent"

// acpAgent is a fake ACP agent that uses no SDK. The last line of each prompt tells it what to do.
type acpAgent struct {
	out      sync.Mutex
	answers  chan gjson.Result
	cancels  chan bool
	session  string
	prompts  map[string][]string
	sessions int
}

func (a *acpAgent) send(format string, args ...any) {
	a.out.Lock()
	defer a.out.Unlock()
	fmt.Printf(`{"jsonrpc":"2.0",`+format+"}\n", args...)
}

func quote(s string) string { data, _ := json.Marshal(s); return string(data) }

func (a *acpAgent) update(format string, args ...any) {
	a.send(`"method":"session/update","params":{"sessionId":%q,"update":{%s}}`, a.session, fmt.Sprintf(format, args...))
}

func (a *acpAgent) say(text string) {
	a.update(`"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":%s}`, quote(text))
}

// ask calls the client, and returns its whole answer.
func (a *acpAgent) ask(method, format string, args ...any) gjson.Result {
	a.send(`"id":1,"method":%q,"params":{"sessionId":%q,%s}`, method, a.session, fmt.Sprintf(format, args...))
	return <-a.answers
}

func (a *acpAgent) requestPermission(call string) bool {
	a.update(`"sessionUpdate":"tool_call","toolCallId":"t","status":"pending",%s`, call)
	answer := a.ask("session/request_permission", `"toolCall":{"toolCallId":"t"},"options":[{"optionId":"ever","name":"Always","kind":"allow_always"},`+
		`{"optionId":"yes","name":"Yes","kind":"allow_once"},{"optionId":"no","name":"No","kind":"reject_once"}]`).Get("result.outcome")
	if option := answer.Get("optionId").Str; option != "yes" {
		a.update(`"sessionUpdate":"tool_call_update","toolCallId":"t","status":"failed"`)
		a.say("told " + cmp.Or(option, answer.Get("outcome").Str))
		return false
	}
	return true
}

func (a *acpAgent) report(answer gjson.Result, field string) {
	text := cmp.Or(answer.Get("error.message").Str, answer.Get("result."+field).String(), "done")
	a.update(`"sessionUpdate":"tool_call_update","toolCallId":"t","status":"completed","content":[{"type":"content","content":{"type":"text","text":%s}}]`, quote(text))
	a.say(text)
}

func (a *acpAgent) prompt(text string) (stop string) {
	cwd, _ := os.Getwd()
	a.prompts[a.session] = append(a.prompts[a.session], text)
	order := strings.TrimPrefix(text[strings.LastIndex(text, "\n")+1:], "Task: ")
	switch verb, arg, _ := strings.Cut(order, " "); verb {
	case "recall":
		a.say(a.session + ": " + strings.Join(a.prompts[a.session], " | "))
	case "edit":
		a.say("Editing.")
		if a.requestPermission(fmt.Sprintf(`"title":"Edit","kind":"edit","content":[{"type":"diff","path":%q,"newText":"new"}]`, cwd+"/"+arg)) {
			a.report(a.ask("fs/write_text_file", `"path":%q,"content":"new"`, cwd+"/"+arg), "")
		}
	case "ignore-denial", "reuse": // edits by itself, and then writes what was refused, or not asked
		edit := fmt.Sprintf(`"title":"Edit","kind":"edit","locations":[{"path":%q}]`, arg)
		a.requestPermission(edit)
		if verb == "reuse" {
			a.report(gjson.Result{}, "")
		} else {
			a.ask("session/request_permission", `"toolCall":{"toolCallId":"u",%s},"options":[]`, edit)
		}
		a.report(a.ask("fs/write_text_file", `"path":%q,"content":"new"`, cwd+"/"+arg), "")
	case "ask":
		if a.requestPermission(arg) {
			a.say("done")
		}
	case "spam":
		a.out.Lock()
		for {
			fmt.Println(`{"jsonrpc":"2.0","id":1,"method":"terminal/output","params":{}}`)
		}
	case "oversize":
		a.say(strings.Repeat("x", 11<<20))
	case "decline":
		return "refusal"
	case "read":
		a.report(a.ask("fs/read_text_file", `"path":%q,"line":2,"limit":1`, arg), "content")
	case "run", "run-unasked":
		if verb == "run-unasked" || a.requestPermission(fmt.Sprintf(`"title":"Run","kind":"execute","rawInput":{"command":%q}`, arg)) {
			answer := a.ask("terminal/create", `"command":%q`, arg)
			if id := answer.Get("result.terminalId").Str; id != "" {
				a.ask("terminal/wait_for_exit", `"terminalId":%q`, id)
				answer = a.ask("terminal/output", `"terminalId":%q`, id)
				a.ask("terminal/release", `"terminalId":%q`, id)
			}
			a.report(answer, "[output,exitStatus.exitCode]")
		}
	case "flood":
		for i := range 3000 {
			a.say("x")
			if i%1000 == 0 {
				a.update(`"sessionUpdate":"plan","entries":[{"content":"go on","priority":"high","status":"pending"}]`)
			}
		}
		fmt.Println("not JSON")
	case "model", "spin":
		for again := true; again; again = verb == "spin" {
			req, _ := http.NewRequest("POST", os.Getenv("ANTHROPIC_BASE_URL")+"/v1/messages?beta=true",
				strings.NewReader(fmt.Sprintf(`{"model":%q,"max_tokens":99,"messages":[{"role":"user","content":"hi"}]}`, arg)))
			req.Header.Set("X-Api-Key", os.Getenv("ANTHROPIC_API_KEY"))
			resp, err := http.DefaultClient.Do(req)
			if err != nil || resp.StatusCode == http.StatusUnauthorized {
				break
			}
			body, _ := io.ReadAll(resp.Body)
			_ = resp.Body.Close()
			a.say(gjson.GetBytes(body, "content.0.text").Str)
		}
	case "wait", "hang":
		_ = exec.Command("sh", "-c", `trap "" TERM; flock tree.lock sh -c 'touch began; sleep 600'`).Start()
		<-a.cancels
		if verb == "hang" {
			<-a.answers
		}
		return "cancelled"
	case "crash":
		os.Exit(7)
	}
	return "end_turn"
}

// serveACP serves until its input ends. With "load" it can load any session.
func serveACP(args []string) {
	a := &acpAgent{answers: make(chan gjson.Result), cancels: make(chan bool, 8), prompts: map[string][]string{}}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		m := gjson.Parse(lines.Text())
		id := m.Get("id").Raw
		switch m.Get("method").Str {
		case "":
			a.answers <- m
		case "initialize":
			a.send(`"id":%s,"result":{"protocolVersion":1,"agentCapabilities":{"loadSession":%t}}`, id, slices.Contains(args, "load"))
		case "session/new":
			a.sessions++
			a.send(`"id":%s,"result":{"sessionId":"new%d"}`, id, a.sessions)
		case "session/load":
			a.session = m.Get("params.sessionId").Str
			a.prompts[a.session] = []string{"loaded"}
			a.say("an old message, repeated")
			a.send(`"id":%s,"result":{}`, id)
		case "session/cancel":
			a.cancels <- true
		case "session/prompt":
			a.session = m.Get("params.sessionId").Str
			go func() { a.send(`"id":%s,"result":{"stopReason":%q}`, id, a.prompt(m.Get("params.prompt.0.text").Str)) }()
		}
	}
}
