package slack

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"testing"

	"reins/internal/ingress/channel/channeltest"
	"reins/internal/ingress/channel/slack/slacktest"
	"reins/internal/testkit/expect"
)

// fetchFile returns a file's content, or else the error's text.
func fetchFile(t *testing.T, a *adapter, f file) string {
	body, err := a.attachment(f).Open(t.Context())
	if err != nil {
		return err.Error()
	}
	defer func() { _ = body.Close() }()
	data, _ := io.ReadAll(body)
	return string(data)
}

func TestDownload(t *testing.T) {
	other := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, "elsewhere with ", len(r.Header.Values("Authorization")), " tokens")
	})
	own := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if to := r.FormValue("to"); to != "" {
			http.Redirect(w, r, to, http.StatusFound)
		} else {
			_, _ = fmt.Fprint(w, "<html>")
		}
	})
	a := newAdapter(t, own)
	for f, want := range map[file]string{
		{URL: own, MIME: "text/html"}:                    "<html>",
		{URL: own, MIME: "image/png"}:                    errSignIn.Error(),
		{URL: own + "?to=/%3Fredir=", MIME: "text/html"}: errSignIn.Error(),
		{URL: own + "?to=" + other}:                      "elsewhere with 0 tokens",
		{URL: other}:                                     errExternalFile.Error(),
		{URL: own, MIME: "text/html", External: true}:    errExternalFile.Error(),
		{URL: "::"}: errExternalFile.Error(),
	} {
		expect.Equal(t, fmt.Sprint(f), fetchFile(t, a, f), want)
	}
}

func TestAPIHostServesNoFiles(t *testing.T) {
	expect.Equal(t, "slack.com is among the origins", slices.Contains(fileOrigins(defaultAPIURL), "https://slack.com"), false)
}

func TestFileKnownByIDAlone(t *testing.T) {
	fake := slacktest.New(t)
	fake.Deliver(channeltest.Incoming{ID: 1, From: owner, File: &channeltest.File{Name: "a.csv", MIME: "text/csv", Data: []byte("a,b")}})
	a := newAdapter(t, fake.URL)
	expect.Equal(t, "the content", fetchFile(t, a, file{ID: "F00000001"}), "a,b")

	m := next(t, listen(t, a, nil).messages)
	fake.Withhold("files:read")
	_, err := m.Files[0].Open(t.Context())
	expectError(t, err, "files:read")
}
