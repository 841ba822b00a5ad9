package egress

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"reins/internal/core/run"
	"reins/internal/testkit/expect"
)

func TestAResponseIsScrubbed(t *testing.T) {
	f := start(t, func(w http.ResponseWriter, r *http.Request) {
		sent := r.Header.Get("Authorization")
		switch r.URL.Path {
		case "/headers":
			w.Header().Set("Link", sent)
			w.WriteHeader(http.StatusEarlyHints)
			w.Header().Set("Link", sent)
			w.Header().Set(http.TrailerPrefix+"Echo", sent)
			hello(w, r)
		case "/gzip":
			w.Header().Set("Content-Encoding", "gzip")
			z := gzip.NewWriter(w)
			_, _ = io.WriteString(z, sent)
			_ = z.Close()
		case "/brotli":
			w.Header().Set("Content-Encoding", "br")
			_, _ = io.WriteString(w, sent)
		case "/range":
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(sent))
		case "/malformed":
			conn, _, _ := http.NewResponseController(w).Hijack()
			_, _ = io.WriteString(conn, sent+"\r\n\r\n")
			_ = conn.Close()
		default:
			_, _ = fmt.Fprintln(w, sent, url.QueryEscape(sent), string(run.JSON(sent)), base64.URLEncoding.EncodeToString([]byte("a"+sent+"b")))
		}
	}, token)
	for path, want := range map[string]string{
		"/": placeholder, "/headers": placeholder, "/gzip": placeholder, "/range": placeholder, "/malformed": placeholder, "/brotli": "cannot be searched",
	} {
		response := f.do("GET", api+path, nil, "Authorization", placeholder, "Range", "bytes=3-")
		expect.Contains(t, response, want)
		expect.Lacks(t, response, "7f3a9c51", base64.URLEncoding.EncodeToString([]byte("a" + value))[4:20])
	}
	expect.Contains(t, f.do("GET", api, nil, "Authorization", basic("a:"+placeholder)), basic("a:"+placeholder))
	expect.Lacks(t, f.refusals(), "7f3a9c51")
}

func TestALongValueIsScrubbed(t *testing.T) {
	long := token
	long.Value = strings.Repeat("eyJhbGci.", 1000)
	f := start(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintf(w, "<%s>", r.Header.Get("Authorization"))
	}, long)
	expect.Contains(t, f.do("GET", api, nil, "Authorization", placeholder), "<"+placeholder+">")
}

func TestAStreamIsNotHeldBack(t *testing.T) {
	f := start(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "data: one\n\n")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}, token)
	resp := expect.Must(f.http.Get(api))
	defer func() { _ = resp.Body.Close() }()
	expect.Equal(t, "the event", string(expect.Must(io.ReadAll(io.LimitReader(resp.Body, 11)))), "data: one\n\n")
}

func TestABrokenStreamKeepsTheStartOfAValue(t *testing.T) {
	broken := io.MultiReader(strings.NewReader("a "+value[:10]), iotest.ErrReader(errors.New("reset")))
	got, err := io.ReadAll(scrubber{{value, placeholder}}.reader(broken))
	expect.Equal(t, "what is read", fmt.Sprintf("%s%v", got, err), "a reset")
}

func inChunks(data []byte, size uint8) io.Reader {
	var chunks []io.Reader
	for chunk := range slices.Chunk(data, int(size)+1) {
		chunks = append(chunks, bytes.NewReader(chunk))
	}
	return io.MultiReader(chunks...)
}

// However a text is divided, the result is that of strings.Replacer with the longer value first.
func FuzzScrubber(f *testing.F) {
	f.Add("a token-and-more, a token", "token", "token-and-more", uint8(0))
	f.Add("aaabab", "aab", "ba", uint8(1))
	f.Add("xabcx", "b", "abcd", uint8(2))
	f.Fuzz(func(t *testing.T, text, short, long string, size uint8) {
		if short == "" || len(short) >= len(long) {
			return
		}
		got := expect.Must(io.ReadAll(scrubber{{short, "<short>"}, {long, ""}}.reader(inChunks([]byte(text), size))))
		expect.Equal(t, "the text", string(got), strings.NewReplacer(long, "", short, "<short>").Replace(text))
	})
}
