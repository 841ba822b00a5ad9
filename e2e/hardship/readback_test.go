package hardship

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"reins/client"
	"reins/internal/core/run"
	"reins/internal/core/store"
	"reins/internal/core/store/storetest"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/extreme"
	"reins/internal/testkit/reinstest"
)

// longest is the longest duration that Reins accepts.
var longest = time.Duration(math.MaxInt64).String()

// resource is something that a REST route stores.
type resource struct {
	// list is its collection under /api, and key the field that names one of them.
	list, key string
	request   reflect.Type
	// valid is a request that is accepted. NAME stands for a new name.
	valid string
	// rewritten lists the fields whose text the gateway returns in another form, or not at all.
	rewritten []string
}

// field is a place in a JSON document that holds one value.
type field struct {
	path string // as gjson writes it
	form string // the document, with %s for the value
	kind reflect.Kind
}

func fieldsOf(t reflect.Type, at field) (fields []field) {
	inside := func(name, form string) field {
		return field{path: strings.TrimPrefix(at.path+"."+name, "."), form: fmt.Sprintf(at.form, form)}
	}
	switch {
	case t == reflect.TypeFor[json.RawMessage]():
		at.kind = reflect.Interface
	case t.Kind() == reflect.Pointer:
		return fieldsOf(t.Elem(), at)
	case t.Kind() == reflect.Slice:
		return fieldsOf(t.Elem(), inside("0", `[%s]`))
	case t.Kind() == reflect.Map:
		return fieldsOf(t.Elem(), inside("k", `{"k":%s}`))
	case t.Kind() == reflect.Struct:
		for _, f := range reflect.VisibleFields(t) {
			name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
			// An agent's status is only ever answered.
			if name != "" && name != "-" && t.Field(f.Index[0]).Type != reflect.TypeFor[client.AgentStatus]() {
				fields = append(fields, fieldsOf(f.Type, inside(name, `{"`+name+`":%s}`))...)
			}
		}
		return fields
	default:
		at.kind = t.Kind()
	}
	return []field{at}
}

// valuesFor returns extreme values for a field, as JSON. Any text may be a duration or a time. A
// field that is neither gets only a seeded few of those.
func valuesFor(f field, random *rand.Rand) (values []string) {
	for _, value := range extreme.Values() {
		switch v := value.V.(type) {
		case string:
			if f.kind == reflect.String {
				values = append(values, strings.ReplaceAll(string(run.JSON(v)), `\ufffd`, "\xff"))
			}
		case int64, float64:
			if f.kind == reflect.Int || f.kind == reflect.Int64 || f.kind == reflect.Float64 {
				values = append(values, fmt.Sprint(v))
			}
		case json.RawMessage:
			if f.kind == reflect.Interface {
				values = append(values, string(v))
			}
		}
	}
	if f.kind != reflect.String {
		return values
	}
	if f.path == "name" {
		values = append(values, `"`+strings.Repeat("n", 64)+`"`)
	}
	isTime := slices.ContainsFunc([]string{"timeout", "every", "grace", "at"}, func(end string) bool { return strings.HasSuffix(f.path, end) })
	for _, text := range []string{
		longest, "2400000h", "106752d", "1ns", "-1s", "0001-01-01T00:00:00Z", "9999-12-31T23:59:59-23:59", `\ud800`, "",
	} {
		if isTime || random.IntN(9) == 0 {
			values = append(values, `"`+text+`"`)
		}
	}
	return values
}

// sameValue reports whether an answer holds the value that was sent.
func sameValue(got, sent gjson.Result) bool {
	var a, b run.Duration
	if a.UnmarshalText([]byte(got.Str)) == nil && b.UnmarshalText([]byte(sent.Str)) == nil {
		return a == b
	}
	return sent.Type == gjson.Number && got.Num == sent.Num || got.String() == string([]rune(sent.String())) || sent.String() == ""
}

// accepted is a stored resource, with the field that a request made extreme.
type accepted struct {
	resource
	id, what, path string
	value          string // as the gateway first answered it
}

func (a accepted) url() string { return "/api/" + a.list + "/" + url.PathEscape(a.id) }

func TestWhatARequestStoresReadsBackAndWorks(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db store.Options) {
		g := reinstest.New(t, reinstest.ModelConfig("anthropic", modeltest.New(t, modeltest.Say("done")).URL)+databaseConfig(db)).Start()
		resources := []resource{
			{"agents", "id", reflect.TypeFor[client.Agent](), `{"id":"NAME","heartbeat":{"every":"1h"}}`, nil},
			{"cron", "id", reflect.TypeFor[client.ScheduleSettings](), `{"message":"hi","every":"1h","deliver":false}`, []string{"hosts.0"}},
			{"cron", "id", reflect.TypeFor[struct {
				At string `json:"at"`
			}](), `{"message":"hi","paused":true,"deliver":false}`, []string{"at"}},
			{"runs", "id", reflect.TypeFor[client.RunRequest](), `{"message":"hi"}`, []string{
				"label", "expected_answer", "session_key", "to", "job.kind", "job.incident_id", "job.options", "attachments.0.data_base64",
			}},
			{"sessions", "key", reflect.TypeFor[client.SessionSettings](), `{}`, nil},
			{"tokens", "name", reflect.TypeFor[client.TokenRequest](), `{"name":"NAME","scopes":["read"]}`, nil},
			{"runners", "name", reflect.TypeFor[client.RunnerRequest](), `{"name":"NAME"}`, nil},
		}
		var stored []accepted
		random := rand.New(rand.NewPCG(1, 2))
		for _, r := range resources {
			before := len(stored)
			for _, f := range fieldsOf(r.request, field{form: "%s"}) {
				for _, value := range valuesFor(f, random) {
					if a, ok := create(t, g, r, fmt.Sprint("n", len(stored)), f, value); ok {
						use(t, g, a)
						stored = append(stored, a)
					}
				}
			}
			expect.Equal(t, "some request for "+r.list+" is accepted", len(stored) > before, true)
		}
		t.Logf("%d requests were accepted", len(stored))

		requireStored(t, g, stored)
		g.Stop()
		requireStored(t, g.Start(), stored)
		for _, a := range slices.Backward(stored) {
			if a.list != "runs" {
				status, body := g.HTTP("DELETE", a.url(), "")
				expect.Equal(t, "deleting "+a.what+": "+body, status/100, 2)
			}
		}
		expect.Lacks(t, g.Log(), "panic", "ERROR")
	})
}

func databaseConfig(db store.Options) string {
	if db.URL == "" {
		return ""
	}
	return "\nsecret_key: a-secret-key-that-is-long-enough-for-tests\ndatabase: " + db.URL + "\n"
}

// create sends a valid request with one field replaced. ok is false if the gateway refused it.
func create(t *testing.T, g *reinstest.Gateway, r resource, name string, f field, value string) (a accepted, ok bool) {
	method, path := "POST", "/api/"+r.list
	if r.list == "sessions" {
		method, path = "PATCH", path+"/"+name
	}
	request := run.Merge(json.RawMessage(strings.ReplaceAll(r.valid, "NAME", name)), json.RawMessage(fmt.Sprintf(f.form, value)))
	status, body := g.HTTP(method, path, string(request))
	a = accepted{resource: r, id: gjson.Get(body, r.key).Str, path: f.path, value: gjson.Get(body, f.path).Raw}
	a.what = fmt.Sprintf("%s with %s %.40q", r.list, f.path, value)
	switch {
	case status/100 == 4:
		return a, false
	case status/100 != 2:
		t.Errorf("%s: status %d: %.300s", a.what, status, body)
		return a, false
	case !slices.Contains(r.rewritten, f.path) && !sameValue(gjson.Parse(a.value), gjson.Parse(value)):
		t.Errorf("%s: it was accepted as %.80q", a.what, a.value)
	}
	return a, true
}

// use runs what was stored. A run may fail because of a strange setting, but never through the
// gateway's own fault, and never because a limit is large.
func use(t *testing.T, g *reinstest.Gateway, a accepted) {
	if a.path == "node" { // the agent's runs rightly wait until that node joins
		return
	}
	status, body := http.StatusAccepted, `{"id":"`+a.id+`"}`
	switch a.list {
	case "agents":
		status, body = g.HTTP("POST", "/api/runs", string(run.JSON(client.RunRequest{Agent: a.id, Message: "hi"})))
	case "cron":
		status, body = g.HTTP("POST", a.url()+"/run", "")
	case "sessions":
		status, body = g.HTTP("POST", "/api/runs", string(run.JSON(client.RunRequest{SessionKey: a.id, Message: "hi"})))
	case "runs":
	default:
		return
	}
	var d run.Duration
	value := gjson.Parse(a.value)
	isLarge := value.Num > 1e9 || d.UnmarshalText([]byte(value.Str)) == nil && time.Duration(d) > time.Hour
	if status/100 != 2 {
		expect.Equal(t, "using "+a.what+": "+body, status/100 == 4 && !isLarge, true)
		return
	}
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	r, err := g.Client.Wait(ctx, gjson.Get(body, "id").Str)
	if err != nil {
		t.Fatalf("using %s: %v", a.what, err)
	}
	if r.Error != nil && (isLarge || slices.Contains([]run.Code{run.CodeStorage, run.CodeDamaged, run.CodeInternal}, run.Code(r.Error.Code))) {
		t.Errorf("using %s: %s: %.300s", a.what, r.Error.Code, r.Error.Message)
	}
}

// requireStored requires get and list to return what the gateway first answered.
func requireStored(t *testing.T, g *reinstest.Gateway, stored []accepted) {
	lists := map[string]map[string]gjson.Result{}
	for _, a := range stored {
		if lists[a.list] == nil {
			lists[a.list] = listAll(t, g, a.list, a.key)
		}
		item, listed := lists[a.list][a.id]
		expect.Equal(t, a.what+" is listed", listed, true)
		expect.Equal(t, a.what+" in its list", item.Get(a.path).Raw, a.value)
		if a.key != "name" { // tokens and runners are only listed
			_, body := g.HTTP("GET", a.url(), "")
			expect.Equal(t, a.what, gjson.Get(body, a.path).Raw, a.value)
		}
		if a.path == "heartbeat.every" {
			reinstest.Until(t, a.what+" has a schedule", func() bool {
				status, _ := g.HTTP("GET", "/api/cron/heartbeat-"+a.id, "")
				return status == http.StatusOK
			})
		}
	}
	listAll(t, g, "usage", "agent")
	listAll(t, g, "audit", "seq")
}

func listAll(t *testing.T, g *reinstest.Gateway, list, key string) map[string]gjson.Result {
	items := map[string]gjson.Result{}
	for cursor := ""; ; {
		status, body := g.HTTP("GET", "/api/"+list+"?limit=500&cursor="+url.QueryEscape(cursor), "")
		expect.Equal(t, "the status of listing "+list, status, http.StatusOK)
		for _, item := range gjson.Get(body, "@values.0").Array() {
			items[item.Get(key).String()] = item
		}
		cursor = gjson.Get(body, "next_cursor").Str
		if cursor == "" {
			return items
		}
	}
}
