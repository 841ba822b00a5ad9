package runtime

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
)

// Each agent here is the smallest that its protocol allows. It passes its task to a model and
// answers with the reply, so the model server sees all work and can hold it up.

// programs are the agents that the test binary plays, by its one argument.
var programs = map[string]func(){"--job": serveJobs, "--acp": serveACP, "--command": answerOnce}

func quote(text string) string {
	data, _ := json.Marshal(text)
	return string(data)
}

func post(url, header, secret, body string) gjson.Result {
	req, _ := http.NewRequest(http.MethodPost, url, strings.NewReader(body))
	req.Header.Set(header, secret)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Anthropic-Version", "2023-06-01")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return gjson.Result{}
	}
	defer func() { _ = resp.Body.Close() }()
	answer, _ := io.ReadAll(resp.Body)
	return gjson.ParseBytes(answer)
}

func askModel(baseURL, key, task string) string {
	body := `{"model":"test","max_tokens":99,"messages":[{"role":"user","content":` + quote(task) + `}]}`
	return post(baseURL+"/v1/messages", "X-Api-Key", key, body).Get("content.0.text").Str
}

// shellPrefix begins a task that a program runs as a shell line, with no model.
const shellPrefix = "sh: "

func doTask(task string) string {
	if _, line, ok := strings.Cut(task, shellPrefix); ok {
		out, _ := exec.Command("sh", "-c", line).Output()
		return string(out)
	}
	return askModel(os.Getenv("ANTHROPIC_BASE_URL"), os.Getenv("ANTHROPIC_API_KEY"), task)
}

func answerOnce() {
	task, _ := io.ReadAll(os.Stdin)
	fmt.Println(doTask(string(task)))
}

func serveACP() {
	send := func(format string, args ...any) { fmt.Printf(`{"jsonrpc":"2.0",`+format+"}\n", args...) }
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		switch m := gjson.Parse(lines.Text()); m.Get("method").Str {
		case "initialize":
			send(`"id":%s,"result":{"protocolVersion":1}`, m.Get("id").Raw)
		case "session/new":
			send(`"id":%s,"result":{"sessionId":"s"}`, m.Get("id").Raw)
		case "session/prompt":
			task := m.Get("params.prompt.0.text").Str
			if _, line, ok := strings.Cut(task, shellPrefix); ok {
				send(`"id":"p","method":"session/request_permission","params":{"sessionId":"s","options":[{"optionId":"yes","name":"Yes","kind":"allow_once"}],`+
					`"toolCall":{"toolCallId":"c","kind":"execute","rawInput":{"command":%s}}}`, quote(line))
				if !lines.Scan() || gjson.Get(lines.Text(), "result.outcome.optionId").Str != "yes" {
					log.Fatal("permission was refused")
				}
			}
			reply := quote(doTask(task))
			send(`"method":"session/update","params":{"sessionId":"s","update":{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":%s}}}`, reply)
			send(`"id":%s,"result":{"stopReason":"end_turn"}`, m.Get("id").Raw)
		}
	}
}

func serveJobs() {
	var jobs sync.Map
	http.HandleFunc("GET /local/v1/health", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"status":"up"}`) })
	http.HandleFunc("POST /local/v1/jobs", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		jobs.Store(gjson.GetBytes(body, "jobId").Str, gjson.ParseBytes(body))
		w.WriteHeader(http.StatusAccepted)
	})
	http.HandleFunc("GET /local/v1/jobs/{id}/events", func(w http.ResponseWriter, r *http.Request) {
		stored, ok := jobs.LoadAndDelete(r.PathValue("id"))
		if !ok {
			return
		}
		job := stored.(gjson.Result)
		_ = http.NewResponseController(w).Flush()
		askModel(strings.TrimSuffix(os.Getenv("AGENT2_LLM_BASE_URL"), "/v1"), job.Get("llm.key").Str, job.Get("request.text").Str)
		_, _ = fmt.Fprintf(w, "event: frame\n"+`data: {"seq":1,"type":"job.result","tenantId":%s,"workspaceId":%s,"payload":{"jobId":%s,"outcome":"no_change"}}`+"\n\n",
			job.Get("tenantId").Raw, job.Get("workspaceId").Raw, job.Get("jobId").Raw)
	})
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Getenv("AGENT2_LOCAL_PORT"), nil))
}

// callBack does a webhook agent's task, and posts the result until the gateway answers.
func (g *rig) callBack(task gjson.Result) {
	output := askModel(g.model.URL, "the agent's own key", task.Get("task").Str)
	body := fmt.Sprintf(`{"task_id":%s,"success":true,"output":%s}`, task.Get("task_id").Raw, quote(output))
	for g.pause() && !post(task.Get("callback_url").Str, "X-Runtime-Secret", g.secret, body).Get("status").Exists() {
		continue
	}
}

func (g *rig) serveWebhook(_ http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	go g.callBack(gjson.ParseBytes(body))
}

func (g *rig) poll() {
	for g.pause() {
		if task := post(g.URL+"/api/worker/poll", "X-Runtime-Secret", g.secret, `{"agent_id":"main","wait":5}`).Get("task"); task.IsObject() {
			go g.callBack(task)
		}
	}
}
