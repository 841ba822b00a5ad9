package run_test

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"reins/internal/core/run"
)

func TestDurationsReadBackAsWritten(t *testing.T) {
	for text, want := range map[string]time.Duration{"0s": 0, "1.5s": 1500 * time.Millisecond, "10m": 10 * time.Minute, "1h30m": 90 * time.Minute, "2h": 2 * time.Hour, "90d": 2160 * time.Hour} {
		var d run.Duration
		if err := d.UnmarshalText([]byte(text)); err != nil || time.Duration(d) != want || d.String() != text {
			t.Errorf("%s: got %s, %v", text, d, err)
		}
	}
	for _, text := range []string{"", "5", "-1s", "1.5d", "99999999d", "soon"} {
		if new(run.Duration).UnmarshalText([]byte(text)) == nil {
			t.Errorf("%q was taken for a duration", text)
		}
	}
}

func TestAnUploadIsWhatItsContentSays(t *testing.T) {
	encode := func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }
	png := encode("\x89PNG\r\n\x1a\n")
	for upload, want := range map[run.Upload]string{
		{Name: "a.txt", MIME: "text/plain", Base64: png}:              "a.txt image/png",
		{Name: "a.png", MIME: "image/png", Base64: encode("words")}:   "a.png text/plain",
		{Name: `..\..\x/../.env`, Base64: encode("words")}:            "env text/plain",
		{Name: "..", Base64: "data:text/csv;base64," + encode("a,b")}: "attachment-1 text/csv",
	} {
		files, err := run.DecodeUploads([]run.Upload{upload})
		if err != nil || files[0].Name+" "+files[0].MIME != want {
			t.Errorf("%+v: got %+v, %v; want %s", upload, files, err, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, seed := range []string{`{"budget":{"usd":1},"sandbox":"off"}`, `{"policy":{"rules":[{}]}} x`, strings.Repeat("[", 70), `{"name":"é\"[[["}`} {
		f.Add([]byte(seed), 3)
	}
	f.Fuzz(func(t *testing.T, data []byte, n int) {
		var a run.Agent
		switch err := run.Decode(data, &a); {
		case err != nil && run.CodeOf(err) != run.CodeInvalid:
			t.Errorf("%q gave %v, which a caller is not shown", data, err)
		case err == nil && (!json.Valid(data) || run.DecodeStrict(run.JSON(a), &a) != nil):
			t.Errorf("%q was read, but is no JSON or cannot be stored", data)
		}
		if n >= 0 && (!utf8.ValidString(run.Head(a.Name, n)+"|"+run.Tail(a.Name, n)) || len(run.Head(a.Name, n)) > n || len(run.Tail(a.Name, n)) > n) {
			t.Errorf("%q was cut badly at %d", a.Name, n)
		}
	})
}

func FuzzValidJSON(f *testing.F) {
	for _, seed := range []string{`{"a":["\\",1e3,-0.5,"\"[","\u00e9"]}`, `"\\\""`, `[1,]`, `01`, `"\x"`, "\"\t\"", `{"a":1}x`, `-`, `1.`, `tru`, `"1234567\"89012\u00e9 long"`, `"123456\u00g9 long"`, `"1234567`, `"a" "b"`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) <= run.MaxJSONDepth && run.ValidJSON(data) != json.Valid(data) {
			t.Errorf("%q: ValidJSON says %v", data, run.ValidJSON(data))
		}
	})
}
