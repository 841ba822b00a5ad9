package models

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"reins/client"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

// With programFlag and the bridge's address, the test binary is a command agent.
const programFlag = "--call-bridge"

// program reads a path and a body, posts the body to the bridge, and prints the response.
func program(bridge string) (exit int) {
	path, body, _ := strings.Cut(string(expect.Must(io.ReadAll(os.Stdin))), " ")
	response, err := send(http.MethodPost, bridge+path, os.Getenv("OPENAI_API_KEY"), body)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	fmt.Print(response)
	return 0
}

func TestBridgeReachesTheServerFromEachAPI(t *testing.T) {
	const messages = `"max_tokens":100,"messages":[{"role":"user","content":"hello"}]`
	forEachProvider(t, answers, func(t *testing.T, p provider, s *server) {
		url, responses := s.record()
		agents := fmt.Sprintf("agents: {main: {runtime: command, command: [%q, %s, '{bridge}']}}", expect.Must(os.Executable()), programFlag)
		g := reinstest.New(t, p.config(url, "")+agents).Start()
		for _, api := range []struct{ path, fields, text, delta string }{
			{"/v1/messages", messages, "content.0.text", "delta.text"},
			{"/v1/chat/completions", messages, "choices.0.message.content", "choices.0.delta.content"},
			{"/v1/responses", `"input":"hello"`, "output.0.content.0.text", "delta"},
		} {
			for _, stream := range []bool{false, true} {
				request := fmt.Sprintf(`%s {"model":"default","stream":%t,%s}`, api.path, stream, api.fields)
				before, _ := reportedTokens(responses)
				r := g.Run(client.RunRequest{Message: request})
				after, _ := reportedTokens(responses)
				if r.Error != nil {
					t.Fatalf("%s: %v", request, r.Error)
				}
				text := gjson.Get(r.Output, api.text).Str
				if stream {
					text = joinDeltas(r.Output, api.delta)
				}
				expect.Equal(t, request+": the answer", text, answer)
				expect.Equal(t, request+": input tokens", promptTokens(r), after-before)
				expect.Equal(t, request+": output tokens", r.Usage.OutputTokens, answerTokens)
			}
		}
	})
}

// joinDeltas joins the text at a path in each event of a stream.
func joinDeltas(stream, path string) string {
	var text strings.Builder
	for line := range strings.Lines(stream) {
		if data, ok := strings.CutPrefix(line, "data: "); ok {
			text.WriteString(gjson.Get(data, path).Str)
		}
	}
	return text.String()
}
