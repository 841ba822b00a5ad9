package e2e

import (
	"testing"

	"reins/client"
)

func TestChat(t *testing.T) {
	g := start(t, "")
	c := g.Dial("")
	want(t, c.Call("chat.history", `{"sessionKey":"main"}`), "payload.messages", "[]")
	want(t, c.Call("chat.send", turnParams("a", "main", "tool")), "payload.status", "started")
	want(t, c.Event("chat", "state", "final"), "runId", "a", "message.content.0.text", "read it")
	want(t, c.Call("chat.send", turnParams("a", "main", "tool")), "payload.status", "ok")
	want(t, c.Call("chat.history", `{"sessionKey":"main"}`).Get("payload"),
		"messages.#.role", `["user","assistant","toolResult","assistant"]`,
		"messages.1.content.0.arguments.path", "note.txt", "messages.2.toolName", "read_file")
	want(t, c.Call("chat.history", `{"sessionKey":"main","limit":1}`).Get("payload"), "messages.#.content.0.text", `["read it"]`, "hasMore", true)

	c.Call("chat.send", turnParams("b", "main", "hold"))
	c.Event("chat", "runId", "b", "message.content.0.text", "first second")
	want(t, c.Call("chat.send", turnParams("b", "main", "hold")), "payload.status", "in_flight")
	want(t, c.Call("chat.abort", `{"sessionKey":"other","runId":"b"}`), "error.code", "INVALID_REQUEST")
	want(t, c.Call("chat.abort", `{"sessionKey":"main","runId":"b"}`), "payload.runIds", `["b"]`)
	want(t, c.Event("chat", "state", "aborted"), "stopReason", "rpc", "message.content.0.text", "first second")
	want(t, c.Call("chat.abort", `{"sessionKey":"main"}`), "payload.aborted", false, "payload.runIds", "[]")

	id := c.Send("agent", turnParams("c", "main", "hold"))
	want(t, c.Call("chat.send", turnParams("d", "main", " /STOP ")), "payload.runIds", `["c"]`)
	want(t, c.Final(id), "ok", true, "payload.status", "timeout", "payload.summary", "aborted")
}

func TestAgentIDSelectsTheSameSessionInEveryMethod(t *testing.T) {
	g := start(t, "")
	c := g.Dial("")
	held := g.submitHeld("s")
	const echo = `{"agentId":"echo","sessionKey":"s","key":"s"`
	c.Call("chat.send", echo+`,"idempotencyKey":"k","message":"hi"}`)
	want(t, c.Event("chat", "state", "final"), "sessionKey", "agent:echo:s")
	want(t, c.Call("chat.history", echo+`}`), "payload.messages.0.content.0.text", "hi")
	want(t, c.Call("chat.send", echo+`,"idempotencyKey":"l","message":"/stop"}`), "payload.aborted", false)
	want(t, c.Call("chat.abort", echo+`}`), "payload.aborted", false)
	want(t, c.Call("sessions.describe", echo+`}`), "payload.session.key", "agent:echo:s")
	for _, method := range []string{"resolve", "messages.subscribe", "patch", "compact", "reset", "delete"} {
		want(t, c.Call("sessions."+method, echo+`}`), "payload.key", "agent:echo:s")
	}
	want(t, c.Call("sessions.reset", `{"agentId":"echo","key":"agent:main:s"}`), "error.message", "~does not belong")
	g.release()
	want(t, g.waitForRun(held.ID), "state", "succeeded")
}

func TestSessionMethods(t *testing.T) {
	g := start(t, "")
	c := g.Dial("")
	id := g.Run(client.RunRequest{Message: "hi", SessionKey: "s"}).SessionID
	g.Run(client.RunRequest{Message: "hi", SessionKey: "global"})
	g.Run(client.RunRequest{Message: "hi", SessionKey: "slack:group:G"})
	// Each step is a method, its params, and what the response must hold.
	for _, step := range [][]any{
		{"sessions.patch", `{"key":"S","label":"L","thinkingLevel":"high","model":"test"}`,
			"payload.key", "agent:main:s", "payload.entry.model", "test-model"},
		{"sessions.patch", `{"key":"s","thinkingLevel":null}`, "payload.entry.thinkingLevel", "", "payload.entry.label", "L"},
		{"sessions.patch", `{"key":"s","verboseLevel":"loud"}`, "error.code", "INVALID_REQUEST"},
		{"sessions.list", `{}`, "payload.sessions.#.kind", `["direct","group"]`, "payload.defaults.model", "test-model"},
		{"sessions.list", `{"includeGlobal":true,"activeMinutes":60}`, "payload.count", 3},
		{"sessions.list", `{"label":"L","includeLastMessage":true}`, "payload.sessions.#.lastMessagePreview", `["re: hi"]`},
		{"sessions.resolve", `{"label":"L"}`, "payload.key", "agent:main:s"},
		{"sessions.resolve", `{"sessionId":"` + id + `"}`, "payload.key", "agent:main:s"},
		{"sessions.resolve", `{"label":"none"}`, "error.code", "INVALID_REQUEST"},
		{"sessions.describe", `{"key":"s"}`, "payload.session.sessionId", id},
		{"sessions.preview", `{"keys":["s","none"]}`, "payload.previews.#.status", `["ok","missing"]`, "payload.previews.0.items.#.text", `["hi","re: hi"]`},
		{"sessions.subscribe", ``, "payload.subscribed", true},
		{"sessions.compact", `{"key":"s"}`, "payload.ok", true},
		{"sessions.reset", `{"key":"s"}`, "payload.entry.label", "L"},
		{"chat.history", `{"sessionKey":"s"}`, "payload.messages", "[]"},
		{"sessions.delete", `{"key":"s"}`, "payload.deleted", true},
		{"sessions.delete", `{"key":"s"}`, "payload.deleted", false},
		{"sessions.delete", `{"key":"main"}`, "error.code", "INVALID_REQUEST"},
		{"agents.list", ``, "payload.defaultId", "main", "payload.agents.#.id", `["echo","main"]`},
		{"models.list", ``, "payload.models.0.id", "test", "payload.models.0.provider", "fake"},
		{"health", ``, "payload.ok", true, "payload.sessions.count", 2},
		{"status", ``, "payload.sessions.recent.0.key", "agent:main:slack:group:G"},
	} {
		want(t, c.Call(step[0].(string), step[1].(string)), step[2:]...)
	}
}
