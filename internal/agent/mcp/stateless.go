package mcp

import (
	"encoding/base64"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/net/http/httpguts"
)

// statelessVersion is the revision in which each request says what a handshake would have.
const statelessVersion = "2026-07-28"

type meta struct {
	Version      string         `json:"io.modelcontextprotocol/protocolVersion"`
	Client       implementation `json:"io.modelcontextprotocol/clientInfo"`
	Capabilities struct{}       `json:"io.modelcontextprotocol/clientCapabilities"`
}

// mirror returns the headers in which that revision repeats parts of a request.
func mirror(method string, p params) http.Header {
	header := http.Header{versionHeader: {statelessVersion}, "Mcp-Method": {method}}
	if p.Name != "" {
		header.Set("Mcp-Name", headerValue(p.Name))
	}
	mirrorArguments(header, gjson.Parse(p.schema), gjson.ParseBytes(p.Arguments))
	return header
}

func mirrorArguments(header http.Header, schema, value gjson.Result) {
	if name := schema.Get("x-mcp-header").Str; httpguts.ValidHeaderFieldName(name) && value.Type != gjson.Null {
		header.Set("Mcp-Param-"+name, headerValue(value.String()))
	}
	if value.IsObject() {
		members := value.Map()
		for name, property := range schema.Get("properties").Map() {
			mirrorArguments(header, property, members[name])
		}
	}
}

func headerValue(text string) string {
	const before, after = "=?base64?", "?="
	if text != strings.TrimSpace(text) || strings.HasPrefix(text, before) || strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return before + base64.StdEncoding.EncodeToString([]byte(text)) + after
	}
	return text
}
