package job

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"
)

// With childFlag and a mode, the test binary is an agent for Reins to start.
const childFlag = "--job-agent"

// child writes what it knows to seen.json for each job, and does as the job's text says:
//
//	crash       exits
//	hold        never ends, and ignores a cancel
//	read PATH…  tries to read each path first
//
// In the mode "tree" it has a grandchild, which ignores SIGTERM and has a lock on tree.lock.
func child(mode string) {
	fmt.Fprintln(os.Stderr, "last words of the agent")
	switch mode {
	case "exit":
		os.Exit(3)
	case "grandchild":
		signal.Ignore(syscall.SIGTERM)
		fmt.Println()
		fallthrough
	case "mute":
		time.Sleep(time.Hour)
	case "tree":
		must(startGrandchild())
	}
	a := newAgent(os.Getenv("AGENT2_LOCAL_API_TOKEN"))
	instance := rand.Text()
	go func() { must(http.ListenAndServe("127.0.0.1:"+os.Getenv("AGENT2_LOCAL_PORT"), a)) }()
	for j := range a.taken {
		words := strings.Fields(j.body.Get("request.text").Str)
		env := map[string]string{}
		read := []bool{}
		for _, entry := range os.Environ() {
			name, value, _ := strings.Cut(entry, "=")
			env[name] = value
		}
		for _, path := range words[1:] {
			_, err := os.ReadFile(path)
			read = append(read, err == nil)
		}
		req, _ := http.NewRequest("GET", env["AGENT2_LLM_BASE_URL"]+"/models", nil)
		req.Header.Set("X-Api-Key", j.key)
		resp, err := http.DefaultClient.Do(req)
		must(err)
		must(resp.Body.Close())
		seen, _ := json.Marshal(map[string]any{"instance": instance, "env": env, "read": read, "job": json.RawMessage(j.body.Raw), "bridge": resp.StatusCode})
		must(os.WriteFile("seen.tmp", seen, 0o600))
		must(os.Rename("seen.tmp", "seen.json"))
		switch words[0] {
		case "crash":
			os.Exit(4)
		case "hold":
		default:
			j.finish("no_change")
		}
	}
}

func startGrandchild() error {
	lock, err := os.Create("tree.lock")
	must(err)
	must(syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
	cmd := exec.Command(os.Args[0], childFlag, "grandchild")
	cmd.ExtraFiles = []*os.File{lock}
	ready, err := cmd.StdoutPipe()
	must(err)
	must(cmd.Start())
	_, err = ready.Read(make([]byte, 1))
	return err
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
