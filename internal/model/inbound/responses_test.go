package inbound

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"reins/internal/core/run"
	"reins/internal/model"
)

// FuzzResponses checks that a request is either rejected as invalid or has tool names that a
// provider accepts, and that a call to each tool is returned under the tool's original name.
func FuzzResponses(f *testing.F) {
	f.Add(`{"input":"hi","instructions":"be brief","max_output_tokens":9,"text":{"format":{"type":"json_schema","schema":{}}}}`)
	f.Add(`{"input":"hi","tools":[{"type":"web_search"},{"type":"tool_search","execution":"client"},{"type":"namespace","name":"a.é","tools":[
		{"type":"custom","name":"b","format":{"type":"grammar"}},{"type":"function","name":"` + strings.Repeat("c", 70) + `","parameters":{}}]}]}`)
	f.Add(`{"input":[{"role":"developer","content":"x"},{"type":"additional_tools","tools":[{"type":"function","name":"f"}]},
		{"type":"custom_tool_call","call_id":"1","name":"b","input":"x"},{"type":"function_call","call_id":"2","name":"f","arguments":"{"},
		{"type":"function_call_output","call_id":"2","output":[{"type":"input_image","image_url":"data:image/gif;base64,R0lGODlh"}]},
		{"type":"tool_search_output","tools":[{"type":"function","name":"f"}]}],"tool_choice":{"type":"function","name":"f"}}`)
	plain := regexp.MustCompile(`^[a-zA-Z0-9_-]{1,64}$`)
	f.Fuzz(func(t *testing.T, body string) {
		raw, err := model.ParseRaw(model.Responses, nil, []byte(body))
		if err != nil {
			return
		}
		req, err := responses{}.Parse(raw)
		if err != nil {
			if run.CodeOf(err) == run.CodeInternal {
				t.Fatalf("the refusal has no code: %v", err)
			}
			return
		}
		if _, err := json.Marshal(req); err != nil {
			t.Fatal(err)
		}
		reply := responses{}.Reply(raw).(*responsesReply)
		for _, tool := range req.Tools {
			item := reply.callItem(run.Block{Name: tool.Name, Input: json.RawMessage("{}")})
			if !plain.MatchString(tool.Name) || item.Type != searchCall && flatName(item.Namespace, item.Name) != tool.Name {
				t.Fatalf("a call to %q comes back as %+v", tool.Name, item)
			}
		}
	})
}
