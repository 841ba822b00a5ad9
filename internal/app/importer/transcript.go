package importer

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"reins/internal/core/run"
)

// A transcript is stored in batches of about this size.
const (
	batchBytes    = 4 << 20
	batchMessages = 1000
)

// translator converts a transcript's live records to messages, and stores them in batches.
type translator struct {
	key string
	// media is the source's folder of attachments. store is called with each batch.
	media string
	store func([]run.Message, []run.File) error
	// omitted counts the things that were not imported, by description.
	omitted map[string]int

	messages  []run.Message
	files     []run.File
	size      int
	count     int
	usedTools bool
	lastTime  time.Time
}

func (t *translator) translate(ctx context.Context, transcript recordStream, o *outline) error {
	n := noRecord
	before := map[int32]int{}
	err := transcript(ctx, func(record []byte) error {
		n++
		if n >= len(o.records) {
			return nil
		}
		info := o.records[n]
		if info.keptFrom {
			before[int32(n)] = t.count
		}
		switch {
		case info.kind == unreadable:
			t.omitted[fmt.Sprintf("lines of %.100q that are not a JSON record", t.key)]++
		case info.kind == unknownKind:
			t.omitted["records of an unknown type"]++
		case info.kind == messageKind && !info.live:
			t.omitted["messages on other branches, or from before a reset"]++
		case info.live && info.kind == messageKind:
			parsed := gjson.ParseBytes(record)
			t.add(t.message(parsed), parsed)
		case info.live && info.kind == compactionKind:
			parsed := gjson.ParseBytes(record)
			t.add(t.summary(parsed.Get("summary").Str, t.count-before[info.firstKept]), parsed)
		default:
			return nil
		}
		t.size += len(record)
		if t.size < batchBytes && len(t.messages) < batchMessages {
			return nil
		}
		return t.flush()
	})
	if err != nil {
		return err
	}
	return t.flush()
}

func (t *translator) flush() error {
	err := t.store(t.messages, t.files)
	t.messages = nil
	t.files = nil
	t.size = 0
	return err
}

func (t *translator) add(m run.Message, record gjson.Result) {
	if len(m.Blocks) == 0 {
		return
	}
	plausible := func(at time.Time) bool { return at.Year() >= 2000 && at.Year() < 3000 }
	if at, err := time.Parse(time.RFC3339, record.Get("timestamp").Str); err == nil && plausible(at) {
		t.lastTime = at
	} else if at := time.UnixMilli(record.Get("message.timestamp").Int()); plausible(at) {
		t.lastTime = at
	}
	m.Time = t.lastTime
	t.messages = append(t.messages, m)
	t.count++
}

func (t *translator) summary(text string, keptMessages int) run.Message {
	m := run.Message{Role: run.RoleSummary, KeptMessages: keptMessages, Blocks: t.text(nil, text)}
	if len(m.Blocks) > 0 && !t.usedTools {
		// Guests may see a summary only if it cannot contain a tool's result.
		m.Blocks[0].Opaque = run.JSON(struct {
			Guests string `json:"guests"`
		}{m.Text()})
	}
	return m
}

// message converts a record. The result has no blocks if the record should not be imported.
func (t *translator) message(record gjson.Result) run.Message {
	from := record.Get("message")
	switch record.Get("type").Str {
	case "branch_summary":
		t.usedTools = true
		return run.Message{Role: run.RoleUser, Blocks: t.text(nil, record.Get("summary").Str)}
	case "custom_message":
		if !record.Get("display").Bool() {
			t.omitted["hidden notes to the model"]++
			return run.Message{}
		}
		return run.Message{Role: run.RoleUser, Blocks: t.blocks(record.Get("content"), run.RoleUser)}
	}
	switch from.Get("role").Str {
	case "user":
		return run.Message{Role: run.RoleUser, Blocks: append(t.blocks(from.Get("content"), run.RoleUser), t.attachments(from)...)}
	case "assistant":
		m := run.Message{
			Role: run.RoleAssistant, Blocks: t.blocks(from.Get("content"), run.RoleAssistant), Stop: run.StopEnd,
			Model: run.ModelRef{Provider: run.Head(from.Get("provider").Str, 256), Name: run.Head(from.Get("model").Str, 256)},
		}
		if len(m.Calls()) > 0 {
			m.Stop = run.StopTools
		}
		return m
	case "toolResult":
		var texts []string
		for _, b := range t.blocks(from.Get("content"), run.RoleTool) {
			texts = append(texts, b.Text)
		}
		t.usedTools = true
		return run.Message{Role: run.RoleTool, Blocks: []run.Block{{
			Type: run.BlockToolResult, ID: idText(from.Get("toolCallId")), Name: from.Get("toolName").Str,
			Text: t.clip(strings.Join(texts, "\n")), IsError: from.Get("isError").Bool(),
		}}}
	}
	t.omitted["messages of an unknown role"]++
	return run.Message{}
}

func (t *translator) blocks(content gjson.Result, role run.Role) (blocks []run.Block) {
	if !content.IsArray() {
		return t.text(nil, content.String())
	}
	for _, b := range content.Array() {
		switch kind := b.Get("type").Str; {
		case kind == "text":
			blocks = t.text(blocks, b.Get("text").String())
		case kind == "thinking" || kind == "redacted_thinking":
			t.omitted["blocks of reasoning"]++
		case kind == "toolCall" && role == run.RoleAssistant:
			name := cmp.Or(b.Get("name").Str, "unknown")
			call := run.Block{Type: run.BlockToolCall, ID: idText(b.Get("id")), Name: name, Input: json.RawMessage("{}")}
			if input := b.Get("arguments"); input.IsObject() && len(input.Raw) <= run.MaxMessageBytes && !run.TooDeep([]byte(input.Raw)) {
				call.Input = json.RawMessage(strings.ToValidUTF8(input.Raw, "\uFFFD"))
			} else if input.Exists() {
				t.omitted["tool calls' arguments that are over 1 MiB or not an object"]++
			}
			blocks = append(blocks, call)
		case kind == "image" && role == run.RoleUser:
			data, _ := base64.StdEncoding.DecodeString(b.Get("data").Str)
			blocks = append(blocks, t.file("image", b.Get("mimeType").Str, data))
		case kind == "image":
			t.omitted["images from tools"]++
			blocks = t.text(blocks, "[An image is left out here.]")
		default:
			t.omitted["blocks of an unknown type"]++
		}
	}
	return blocks
}

func (t *translator) text(blocks []run.Block, text string) []run.Block {
	if strings.TrimSpace(text) == "" {
		return blocks
	}
	return append(blocks, run.Block{Type: run.BlockText, Text: t.clip(text)})
}

func (t *translator) clip(text string) string {
	if len(text) > run.MaxMessageBytes {
		t.omitted["the ends of texts over 1 MiB"]++
	}
	return run.Clip(text, run.MaxMessageBytes)
}

// attachments loads the files that a message refers to. It never reads outside the media folder,
// whatever path the transcript gives.
func (t *translator) attachments(message gjson.Result) (blocks []run.Block) {
	for i, m := range message.Get("__openclaw.media").Array() {
		name := strings.ReplaceAll(cmp.Or(m.Get("path").Str, m.Get("url").Str), `\`, "/")
		if _, rest, ok := strings.Cut(name, "/media/"); ok {
			name = rest
		}
		var data []byte
		if f, err := os.OpenInRoot(t.media, strings.TrimPrefix(name, "media://")); err == nil {
			if i < run.MaxAttachments {
				data, _ = io.ReadAll(io.LimitReader(f, run.MaxAttachmentBytes+1))
			}
			_ = f.Close()
		}
		t.size += len(data)
		blocks = append(blocks, t.file(path.Base(name), m.Get("contentType").Str, data))
	}
	return blocks
}

func (t *translator) file(name, mime string, data []byte) run.Block {
	if len(data) == 0 || len(data) > run.MaxAttachmentBytes {
		t.omitted["attachments that are gone, or over the limits"]++
		return run.Block{Type: run.BlockText, Text: "[An attachment is left out here.]"}
	}
	f := run.NewFile(name, mime, data)
	t.files = append(t.files, f)
	return run.Block{Type: run.BlockFile, File: new(f.FileInfo)}
}
