package model

import (
	"fmt"
	"strings"
	"testing"

	"reins/internal/core/run"
	"reins/internal/testkit/expect"
)

func TestWhatAProviderWouldContactIsFound(t *testing.T) {
	block := func(fields string) string { return `{"messages":[{"content":[{` + fields + `}]}]}` }
	const image, server, search, anyHost = "0 http://a", "1 http://a", "2 ", "3 "
	for body, want := range map[string]string{
		block(`"type":"image","source":{"type":"url","url":"http://a"}`):                  image,
		block(`"content":[{"source":{"content":[{"source":{"url":"http://a"}}]}}]`):       image,
		block(`"s\u006furce" : {"\u0075rl" : "http:\/\/a"}`):                              image,
		block(`"ſource":{"URL":"http://a"}`):                                              image,
		block(`"source":{"data":"x"},"source":{"url":"data:,","url":"http://a"}`):         image,
		block(`"input":1,"source":{"url":"http://a"}`):                                    image,
		block(`"input":{},"text":"}]\"","image_url":{"url":"http://a"}`):                  image,
		block(`"file":{"file_data":"http://a"}`):                                          image,
		`{"input":[{"output":[{"file_url":"http://a"}]}]}`:                                image,
		`{"mcp_servers":[{"url":"http://a"}],"tools":[{"type":"mcp_toolset"}]}`:           server,
		`{"tools":[{"typ\u0065":"web\u005fsearch_20250305"}]}`:                            search + "web_search_20250305",
		`{"input":[{"tools":[{"type":"web_search"}]}]}`:                                   search + "web_search",
		`{"Web_search_options":{}}`:                                                       search + "Web_search_options",
		`{"tools":[{"type":"web_fetch_20250910"},{"type":"new"}]}`:                        anyHost + "web_fetch_20250910" + anyHost + "new",
		`{"tools":[{"type":"web_search_preview"}]}`:                                       anyHost + "web_search_preview",
		`{"web_search_options":null,"enable_search":false}`:                               "",
		`{"tools":[{"type":"bash_20250124"},{"input_schema":{"type":"object"}}]}`:         "",
		block(`"type":"tool_use","input":{"source":{"url":"http://a"}}`):                  "",
		block(`"text":"http://a","citations":[{"url":"http://a"}],"image_url":"data:,a"`): "",
	} {
		got := ""
		for _, r := range expect.Must(ParseRaw(Anthropic, nil, []byte(body))).Reaches {
			got += fmt.Sprint(r.Kind, " ", r.Name)
		}
		expect.Equal(t, body, got, want)
	}
	for _, body := range []string{
		`{"tools":[{"type":"function","Type":"mcp"}]}`, `]}{"url":"a"`, strings.Repeat(`{"a":`, 9999),
		`{"a":[` + strings.Repeat(`{"file_url":"a"},`, maxReaches+1) + `1]}`,
	} {
		_, err := ParseRaw(Anthropic, nil, []byte(body))
		expect.Equal(t, run.Clip(body, 50), run.CodeOf(err), run.CodeInvalid)
	}
}

func TestARefusedToolIsLeftOut(t *testing.T) {
	const search, own = `{"type":"web_search"}`, `{"type":"function"}`
	sent := func(api API, fields string, refuse bool) string {
		raw := expect.Must(ParseRaw(api, nil, []byte(" {"+fields+"}")))
		var refused []Reach
		if refuse {
			refused = raw.Reaches
		}
		return string(expect.Must(raw.Restrict(refused)).rewrite(target{}))
	}
	for fields, want := range map[string]string{
		`"tools":[` + search + ` , ` + own + `,` + search + `,` + search + `]`: `"tools":[` + own + `]`,
		`"tools":[` + search + `],"tool_choice":"auto","a":1`:                  `"a":1`,
		`"web_search_options":{},"a":1`:                                        `"a":1`,
	} {
		expect.Equal(t, fields, strings.ReplaceAll(sent(OpenAI, fields, true), " ", ""), `{"model":"",`+want+`}`)
	}
	live := `"tools":[{"external_web_access":true,"type":"web_search","External_web_access":true}]`
	expect.Contains(t, sent(Responses, live, false), `"tools":[{"external_web_access":false,"type":"web_search"}]`)
}

// BenchmarkParseRaw parses a coding program's request of 200 KB, beside only validating it.
func BenchmarkParseRaw(b *testing.B) {
	turn := `{"role":"assistant","content":[{"type":"tool_use","id":"t1","name":"Read","input":{"file_path":"a.go"}}]},` +
		`{"role":"user","content":[{"type":"tool_result","tool_use_id":"t1","content":"` + strings.Repeat(`\tfmt.Println(\"a line of code\")\n`, 55) + `"}]},`
	body := []byte(`{"model":"m","messages":[` + strings.Repeat(turn, 100) + `{}]}`)
	b.Run("parse", func(b *testing.B) {
		for b.Loop() {
			expect.Must(ParseRaw(Anthropic, nil, body))
		}
	})
	b.Run("validate", func(b *testing.B) {
		for b.Loop() {
			run.ValidJSON(body)
		}
	})
}
