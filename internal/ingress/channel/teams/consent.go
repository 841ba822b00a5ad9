package teams

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"

	"reins/internal/core/run"
	"reins/internal/ingress/channel"
)

// A bot cannot attach a file. It offers one on a card, and if the person allows
// that, is given a place in their OneDrive to put it.

const offerGone = "file is no longer on offer"

// ticket is on a card, and comes back with the answer to it.
type ticket struct {
	Offer string `json:"offer"`
}

// uploadInfo is a place in a OneDrive.
type uploadInfo struct {
	Name, UploadURL, ContentURL, UniqueID, FileType string
}

func (a *adapter) offer(ctx context.Context, ref reference, key string, f *run.File) (string, error) {
	if len(f.Data) == 0 {
		return "", channel.Refused("%q was not sent: it is empty, and Teams takes no empty file", f.Name)
	}
	if err := a.offers.put(ref.Conversation, key, f.Data); err != nil {
		return "", channel.Retryable(0, "keep the file until it is accepted: %w", err)
	}
	return a.attach(ctx, ref, attachment[any]{ContentType: "application/vnd.microsoft.teams.card.file.consent", Name: f.Name, Content: struct {
		Description string `json:"description"`
		Size        int    `json:"sizeInBytes"`
		Accept      ticket `json:"acceptContext"`
		Decline     ticket `json:"declineContext"`
	}{"Allow this to receive the file.", len(f.Data), ticket{key}, ticket{key}}})
}

// settleOffer acts on the answer to an offer. After a failure the offer stands,
// and the person can answer again.
func (a *adapter) settleOffer(ctx context.Context, in channel.Inbox, act activity) (status int) {
	var answer struct {
		Action     string
		Context    ticket
		UploadInfo uploadInfo
	}
	if json.Unmarshal(act.Value, &answer) != nil || answer.Action != "accept" && answer.Action != "decline" {
		in.Ignore(channel.Malformed, act.ID)
		return http.StatusBadRequest
	}
	ref := reference{ServiceURL: act.ServiceURL, Tenant: act.tenant(), Conversation: act.Conversation.ID}
	path := a.offers.path(ref.Conversation, answer.Context.Offer)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		in.Ignore(offerGone, act.address().To)
		return http.StatusGone
	}
	if err == nil && answer.Action == "accept" {
		err = a.upload(ctx, answer.UploadInfo, data)
	}
	if err != nil {
		a.log.Warn("an accepted file was not uploaded", "chat", act.address().To, "err", err)
		return http.StatusBadGateway
	}
	_ = os.Remove(path) // or else the sweep will

	if answer.Action == "accept" {
		_, err = a.attach(ctx, ref, fileCard(answer.UploadInfo))
	}
	if err == nil && opaque.MatchString(act.ReplyToID) {
		_, err = a.call(ctx, http.MethodDelete, ref.activities()+"/"+url.PathEscape(act.ReplyToID), nil)
	}
	if err != nil {
		a.log.Warn("a file's offer was settled, but its card was not replaced", "chat", act.address().To, "err", err)
	}
	return http.StatusOK
}

// upload needs no token: the address is its own credential.
func (a *adapter) upload(ctx context.Context, to uploadInfo, data []byte) error {
	if !a.hosts.isDrive(to.UploadURL) {
		return fmt.Errorf("%.100q is not a OneDrive", origin(to.UploadURL))
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPut, to.UploadURL, bytes.NewReader(data))
	if err != nil {
		return channel.WithoutURL(err)
	}
	req.Header.Set("Content-Type", "application/octet-stream")
	req.Header.Set("Content-Range", fmt.Sprintf("bytes 0-%d/%d", len(data)-1, len(data)))
	resp, _, err := a.do(req)
	if err == nil && resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusCreated {
		err = channel.StatusError(resp.StatusCode, resp.Header, "")
	}
	return err
}

func fileCard(f uploadInfo) attachment[any] {
	return attachment[any]{ContentType: "application/vnd.microsoft.teams.card.file.info", ContentURL: f.ContentURL, Name: f.Name, Content: struct {
		UniqueID string `json:"uniqueId"`
		FileType string `json:"fileType"`
	}{f.UniqueID, f.FileType}}
}
