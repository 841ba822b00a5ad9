package teamstest

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Offer is a card that asks a person to accept a file. Among what has been
// sent, it is a message with no text. The file is there once it has been
// uploaded, and a card points to it.
type Offer struct {
	Person, ID, Name string
	card             gjson.Result
}

// HoldOffers leaves offers unanswered from now on. Otherwise a person accepts
// each as soon as it shows, which is before the bot hears that it was sent.
func (f *Fake) HoldOffers() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.holdOffers = true
}

// Offers returns every offer so far.
func (f *Fake) Offers() []Offer {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.offers)
}

func (f *Fake) show(o Offer) {
	f.mu.Lock()
	f.offers = append(f.offers, o)
	held := f.holdOffers
	f.mu.Unlock()
	if !held {
		f.Send(f.Consent(o, "accept"))
	}
}

// Consent returns the activity of an answer to an offer: accept or decline.
func (f *Fake) Consent(o Offer, action string) Object {
	value := Object{"type": "fileUpload", "action": action, "context": json.RawMessage(o.card.Get(action + "Context").Raw)}
	if action == "accept" {
		value["uploadInfo"] = Object{
			"name": o.Name, "uniqueId": o.ID, "fileType": strings.TrimPrefix(path.Ext(o.Name), "."),
			"uploadUrl": f.driveURL(o.ID), "contentUrl": f.URL + "/documents/" + o.Name,
		}
	}
	act := f.action(o.Person, "invoke")
	act["name"], act["replyToId"], act["value"] = "fileConsent/invoke", o.ID, value
	return act
}

func (f *Fake) driveURL(id string) string { return f.URL + "/drive/" + id + "?tempauth=for-" + id }

// drive requires an address's own credential, and no other.
func (f *Fake) drive(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			f.t.Error("the bot's token was sent to OneDrive")
		} else if r.URL.Query().Get("tempauth") == "for-"+r.PathValue("id") {
			next(w, r)
			return
		}
		w.WriteHeader(http.StatusUnauthorized)
	}
}

func (f *Fake) file(id string) ([]byte, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	data, ok := f.files[id]
	return data, ok
}

func (f *Fake) serveFile(w http.ResponseWriter, r *http.Request) {
	if data, ok := f.file(r.PathValue("id")); ok {
		_, _ = w.Write(data)
	} else {
		http.NotFound(w, r)
	}
}

func (f *Fake) serveUpload(w http.ResponseWriter, r *http.Request) {
	data, _ := io.ReadAll(r.Body)
	if len(data) == 0 || r.ContentLength != int64(len(data)) || r.Header.Get("Content-Range") != fmt.Sprintf("bytes 0-%d/%d", len(data)-1, len(data)) {
		refusal{http.StatusBadRequest, "invalidRange", "The Content-Range header is missing or malformed."}.write(w)
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.files[r.PathValue("id")] = data
	answer(w, http.StatusCreated, Object{"id": r.PathValue("id"), "size": len(data)})
}
