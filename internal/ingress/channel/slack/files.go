package slack

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/slack-go/slack"

	"reins/internal/core/run"
	"reins/internal/ingress/channel"
)

// file is what a message says of one of its files.
type file struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	MIME string `json:"mimetype"`
	Size int64  `json:"size"`
	URL  string `json:"url_private"`
	// External says that the file is a link, whose URL its sender chose.
	External bool `json:"is_external"`
}

func fileOf(f slack.File) file {
	return file{ID: f.ID, Name: f.Name, MIME: f.Mimetype, Size: int64(f.Size), URL: f.URLPrivate, External: f.IsExternal}
}

var (
	errElsewhere = errors.New("it is not kept on Slack")
	errSignIn    = errors.New("a sign-in page came in its place: give the Slack app the files:read scope, and reinstall it")
)

// fileOrigins lists where files may be fetched from with the token.
func fileOrigins(api string) []string {
	origins := []string{"https://files.slack.com", "https://files.slack-gov.com"}
	if u, err := url.Parse(api); err == nil && api != usualAPI {
		origins = append(origins, origin(u))
	}
	return origins
}

func origin(u *url.URL) string { return u.Scheme + "://" + strings.ToLower(u.Host) }

func (a *adapter) attachment(f file) channel.Attachment {
	return channel.Attachment{Name: cmp.Or(f.Name, f.ID), MIME: f.MIME, Size: f.Size, Open: func(ctx context.Context) (io.ReadCloser, error) {
		if f.URL != "" {
			return a.download(ctx, f)
		}
		// In a channel that is shared with another organisation, an event has only the id.
		info, _, _, err := a.api.GetFileInfoContext(ctx, f.ID, 0, 0)
		if err != nil {
			return nil, classify(err)
		}
		return a.download(ctx, fileOf(*info))
	}}
}

// download opens a file. A token that may not read it gets no error from Slack,
// but is led to a sign-in page.
func (a *adapter) download(ctx context.Context, f file) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, f.URL, nil)
	if err != nil || f.External || !slices.Contains(a.fileOrigins, origin(req.URL)) {
		return nil, errElsewhere
	}
	req.Header.Set("Authorization", "Bearer "+a.token)
	client := *a.http
	client.CheckRedirect = a.followFile
	resp, err := client.Do(req)
	switch {
	case err != nil:
		return nil, channel.WithoutURL(err)
	case resp.StatusCode != http.StatusOK:
		err = channel.StatusError(resp.StatusCode, resp.Header, "")
	case strings.HasPrefix(resp.Header.Get("Content-Type"), "text/html") && f.MIME != "text/html":
		err = errSignIn
	default:
		return resp.Body, nil
	}
	_ = resp.Body.Close()
	return nil, err
}

// followFile lets Slack hand a download on to another host, which gets no token.
func (a *adapter) followFile(next *http.Request, via []*http.Request) error {
	switch {
	case next.URL.Query().Has("redir"):
		return errSignIn
	case len(via) > 4 || next.URL.Scheme != via[0].URL.Scheme:
		return errElsewhere
	case !slices.Contains(a.fileOrigins, origin(next.URL)):
		next.Header.Del("Authorization")
	}
	return nil
}

// upload sends a file in three steps, of which only the last shows anything.
func (a *adapter) upload(ctx context.Context, conversation, thread string, f *run.File) (id string, err error) {
	if len(f.Data) == 0 {
		return "", channel.Refused("%s is empty, and Slack takes no empty file", f.Name)
	}
	place, err := a.api.GetUploadURLExternalContext(ctx, slack.GetUploadURLExternalParameters{FileName: f.Name, FileSize: len(f.Data)})
	if err == nil { // the library sends the token to no host but Slack's and api_url's
		err = a.api.UploadToURL(ctx, slack.UploadToURLParameters{UploadURL: place.UploadURL, Filename: f.Name, Reader: bytes.NewReader(f.Data)})
	}
	if err != nil {
		return "", channel.Harmless(classify(err))
	}
	shared, err := a.api.CompleteUploadExternalContext(ctx, slack.CompleteUploadExternalParameters{
		Files: []slack.FileSummary{{ID: place.FileID, Title: f.Name}}, Channel: conversation, ThreadTimestamp: thread,
	})
	if err == nil && !shared.Ok {
		err = errors.New("the answer from Slack names no file")
	}
	return place.FileID, classify(err)
}
