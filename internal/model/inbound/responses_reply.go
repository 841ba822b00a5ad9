package inbound

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"time"

	"github.com/tidwall/gjson"

	"reins/internal/base/sse"
	"reins/internal/core/run"
	"reins/internal/model"
)

type (
	response struct {
		ID         string             `json:"id"`
		Object     string             `json:"object"`
		Created    int64              `json:"created_at"`
		Model      string             `json:"model"`
		Status     string             `json:"status"`
		Error      json.RawMessage    `json:"error"`
		Incomplete *incompleteDetails `json:"incomplete_details"`
		Output     []outputItem       `json:"output"`
		Usage      *responseUsage     `json:"usage"`
	}
	incompleteDetails struct {
		Reason string `json:"reason"`
	}
	outputItem struct {
		Type      string       `json:"type"`
		ID        string       `json:"id"`
		Status    string       `json:"status"`
		Role      string       `json:"role,omitempty"`
		Content   []outputText `json:"content,omitzero"`
		CallID    string       `json:"call_id,omitempty"`
		Namespace string       `json:"namespace,omitempty"`
		Name      string       `json:"name,omitempty"`
		Execution string       `json:"execution,omitempty"`
		callInput
	}
	callInput struct {
		// Arguments is a string of JSON for a function, and an object for a search.
		Arguments json.RawMessage `json:"arguments,omitempty"`
		Input     json.RawMessage `json:"input,omitempty"`
	}
	outputText struct {
		Type        string      `json:"type"`
		Text        string      `json:"text"`
		Annotations [0]struct{} `json:"annotations"`
	}
	responseUsage struct {
		Input        int64 `json:"input_tokens"`
		Output       int64 `json:"output_tokens"`
		Total        int64 `json:"total_tokens"`
		InputDetails struct {
			Cached  int64 `json:"cached_tokens"`
			Written int64 `json:"cache_write_tokens"`
		} `json:"input_tokens_details"`
		OutputDetails struct {
			Reasoning int64 `json:"reasoning_tokens"` // always 0: Reins counts reasoning as output
		} `json:"output_tokens_details"`
	}
	responseEvent struct {
		Type      string          `json:"type"`
		Sequence  int             `json:"sequence_number"`
		Response  *response       `json:"response,omitempty"`
		Index     *int            `json:"output_index,omitempty"`
		Item      *outputItem     `json:"item,omitempty"`
		ItemID    string          `json:"item_id,omitempty"`
		PartIndex *int            `json:"content_index,omitempty"`
		Part      *outputText     `json:"part,omitempty"`
		Delta     json.RawMessage `json:"delta,omitempty"`
		Text      *string         `json:"text,omitempty"`
		Error     json.RawMessage `json:"error,omitempty"`
		callInput
	}
)

type responsesReply struct {
	response
	origins map[string]origin
	message outputItem // the text item in its initial, empty state
	inText  bool
	sent    int
	pending []sse.Event
}

func (responses) Reply(raw *model.Raw) Reply {
	set, _ := readTools(raw.Doc) // Parse has already validated the tools
	return &responsesReply{
		response: response{
			ID: "resp_" + rand.Text(), Object: "response", Created: time.Now().Unix(), Model: raw.Model, Status: "in_progress", Output: []outputItem{},
		},
		message: outputItem{Type: "message", ID: "msg_" + rand.Text(), Status: "in_progress", Role: "assistant", Content: []outputText{}},
		origins: set.origins,
	}
}

func (r *responsesReply) complete(m run.Message) response {
	out := r.response
	u := m.Usage
	out.Status = "completed"
	out.Usage = &responseUsage{Input: u.Tokens() - u.OutputTokens, Output: u.OutputTokens, Total: u.Tokens()}
	out.Usage.InputDetails.Cached = u.CacheReadTokens
	out.Usage.InputDetails.Written = u.CacheWriteTokens
	if reason := map[run.Stop]string{run.StopLength: "max_output_tokens", run.StopRefusal: "content_filter"}[stopReason(m)]; reason != "" {
		out.Status = "incomplete"
		out.Incomplete = &incompleteDetails{reason}
	}
	if text := m.Text(); text != "" || r.inText { // the text may have turned out to be a call
		item := r.message
		item.Status = out.Status
		item.Content = []outputText{{Type: "output_text", Text: text}}
		out.Output = append(out.Output, item)
	}
	for _, call := range m.Calls() {
		out.Output = append(out.Output, r.callItem(call))
	}
	return out
}

// callItem encodes a tool call under the caller's name for the tool. An unknown tool or invalid
// input is passed through, for the caller to report to the model.
func (r *responsesReply) callItem(b run.Block) outputItem {
	from := cmp.Or(r.origins[b.Name], origin{call: functionCall, name: b.Name})
	input := cmp.Or(b.Text, string(b.Input))
	item := outputItem{Type: from.call, Status: "completed", CallID: b.ID, Namespace: from.namespace, Name: from.name}
	if b.Text != "" {
		item.Status = "incomplete"
	}
	switch from.call {
	case customCall:
		if v := gjson.GetBytes(b.Input, "input"); v.Type == gjson.String {
			input = v.Str
		}
		item.ID = "ctc_" + rand.Text()
		item.Input = run.JSON(input)
	case searchCall:
		item.ID = "tsc_" + rand.Text()
		item.Name = ""
		item.Execution = "client"
		item.Arguments = b.Input
	default:
		item.ID = "fc_" + rand.Text()
		item.Arguments = run.JSON(input)
	}
	return item
}

func (r *responsesReply) Whole(m run.Message) json.RawMessage { return run.JSON(r.complete(m)) }

// emit numbers and queues an event. Before a stream's first event, it queues response.created.
func (r *responsesReply) emit(kind string, e responseEvent) {
	if r.sent == 0 && kind != "response.created" {
		r.emit("response.created", responseEvent{Response: &r.response})
	}
	e.Type = kind
	e.Sequence = r.sent
	r.sent++
	r.pending = append(r.pending, sse.Event{Name: kind, Data: run.JSON(e)})
}

func (r *responsesReply) drain() (events []sse.Event) {
	events, r.pending = r.pending, nil
	return events
}

// emitText emits an event about the message's text, which is always part 0 of item 0. The first
// call also opens the item and the part.
func (r *responsesReply) emitText(kind string, e responseEvent) {
	if !r.inText {
		r.inText = true
		r.emit("response.output_item.added", responseEvent{Index: new(0), Item: &r.message})
		r.emitText("response.content_part.added", responseEvent{Part: &outputText{Type: "output_text"}})
	}
	e.Index = new(0)
	e.ItemID = r.message.ID
	e.PartIndex = new(0)
	r.emit(kind, e)
}

func (r *responsesReply) Text(delta string) []sse.Event {
	r.emitText("response.output_text.delta", responseEvent{Delta: run.JSON(delta)})
	return r.drain()
}

func (r *responsesReply) emitCall(index int, item outputItem) {
	var stream string
	var delta json.RawMessage
	opening := item
	opening.Status = "in_progress"
	switch item.Type {
	case functionCall:
		stream = "response.function_call_arguments"
		delta = item.Arguments
		opening.Arguments = run.JSON("")
	case customCall:
		stream = "response.custom_tool_call_input"
		delta = item.Input
		opening.Input = run.JSON("")
	}
	r.emit("response.output_item.added", responseEvent{Index: &index, Item: &opening})
	if stream != "" {
		r.emit(stream+".delta", responseEvent{Index: &index, ItemID: item.ID, Delta: delta})
		r.emit(stream+".done", responseEvent{Index: &index, ItemID: item.ID, callInput: item.callInput})
	}
}

func (r *responsesReply) End(m run.Message) []sse.Event {
	whole := r.complete(m)
	for i, item := range whole.Output {
		if item.Type == "message" {
			r.emitText("response.output_text.done", responseEvent{Text: &item.Content[0].Text})
			r.emitText("response.content_part.done", responseEvent{Part: &item.Content[0]})
		} else {
			r.emitCall(i, item)
		}
		r.emit("response.output_item.done", responseEvent{Index: &i, Item: &item})
	}
	r.emit("response."+whole.Status, responseEvent{Response: &whole})
	return r.drain()
}

// Fail reports the error in two events: OpenAI's SDKs throw on the first, and Codex reads the
// second.
func (r *responsesReply) Fail(e sse.Event) []sse.Event {
	failed := r.response
	failed.Status = "failed"
	failed.Error = json.RawMessage(gjson.GetBytes(e.Data, "error").Raw)
	r.emit("error", responseEvent{Error: failed.Error})
	r.emit("response.failed", responseEvent{Response: &failed})
	return r.drain()
}
