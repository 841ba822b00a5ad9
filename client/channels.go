package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"time"
)

// Channel is how a chat service's connection stands.
type Channel struct {
	Name string `json:"name"`
	// State is off, stopped, connecting, connected, disconnected or unlinked.
	State       string    `json:"state"`
	Error       string    `json:"error,omitempty"`
	Since       time.Time `json:"since,omitzero"`
	Agent       string    `json:"agent,omitempty"`
	AccountID   string    `json:"account_id,omitempty"`
	AccountName string    `json:"account_name,omitempty"`
	// Linkable says that its account is linked with StartLogin.
	Linkable bool `json:"linkable,omitempty"`

	// These begin at the gateway's start.
	LastReceivedAt time.Time `json:"last_received_at,omitzero"`
	LastSentAt     time.Time `json:"last_sent_at,omitzero"`
	Ignored        []Ignored `json:"ignored"`

	// These count deliveries.
	Pending int `json:"pending"`
	Failed  int `json:"failed"`
	Unknown int `json:"unknown"`
}

// Ignored counts the messages that were ignored for one reason. Last is the id
// of the latest one's sender, group or chat.
type Ignored struct {
	Reason string `json:"reason"`
	Count  int    `json:"count"`
	Last   string `json:"last,omitempty"`
}

// ChannelList has every channel, configured or not.
type ChannelList struct {
	Channels []Channel `json:"channels"`
}

// Login is how the linking of an account stands.
type Login struct {
	// State is none, waiting, linked or failed.
	State string `json:"state"`
	// Code is what is to be scanned. QR has its rows, in which 1 is dark, with no margin.
	Code  string   `json:"code,omitempty"`
	QR    []string `json:"qr,omitempty"`
	Error string   `json:"error,omitempty"`
}

// Pairing is a stranger's request to talk, or the consent to it.
type Pairing struct {
	Code      string    `json:"code"`
	Channel   string    `json:"channel"`
	Person    string    `json:"person"`
	Name      string    `json:"name,omitempty"`
	Admitted  bool      `json:"admitted"`
	CreatedAt time.Time `json:"created_at"`
}

// PairingList is a page of pairings, newest first.
type PairingList struct {
	Pairings   []Pairing `json:"pairings"`
	NextCursor string    `json:"next_cursor,omitempty"`
}

// SendRequest is a message for a chat, in Markdown.
type SendRequest struct {
	// Channel may be left out if only one is configured.
	Channel     string       `json:"channel,omitempty"`
	To          string       `json:"to"`
	Thread      string       `json:"thread,omitempty"`
	Message     string       `json:"message,omitempty"`
	Attachments []Attachment `json:"attachments,omitempty"`
	// IdempotencyKey makes a repeat of the request send nothing more. Send makes
	// one up if it is empty.
	IdempotencyKey string `json:"-"`
}

// Delivery is the fate of a message to a chat. A Run's has only the first four fields.
type Delivery struct {
	ID string `json:"id,omitempty"`
	// State is pending, sent, failed or unknown.
	State string `json:"state"`
	To    string `json:"to,omitempty"`
	Error string `json:"error,omitempty"`

	Channel string `json:"channel,omitempty"`
	Thread  string `json:"thread,omitempty"`
	RunID   string `json:"run_id,omitempty"`
	// Preview and Files are dropped once it has been sent.
	Preview   string    `json:"preview,omitempty"`
	Files     []File    `json:"files,omitempty"`
	MessageID string    `json:"message_id,omitempty"`
	CreatedAt time.Time `json:"created_at,omitzero"`
}

// DeliveryQuery narrows a list of deliveries. State may also be "unsent".
type DeliveryQuery struct {
	Page
	Channel, State string
}

// DeliveryList is a page of deliveries, newest first.
type DeliveryList struct {
	Deliveries []Delivery `json:"deliveries"`
	NextCursor string     `json:"next_cursor,omitempty"`
}

// Channels describes every channel.
func (c *Client) Channels(ctx context.Context) (ChannelList, error) {
	return get[ChannelList](ctx, c, "/api/channels")
}

func loginPath(channel string) string { return "/api/channels/" + escape(channel) + "/login" }

// StartLogin begins to link a channel's account. Login then has each code to scan.
func (c *Client) StartLogin(ctx context.Context, channel string) (Login, error) {
	return call[Login](ctx, c, request{method: http.MethodPost, path: loginPath(channel)})
}

// Login returns how a channel's login stands.
func (c *Client) Login(ctx context.Context, channel string) (Login, error) {
	return get[Login](ctx, c, loginPath(channel))
}

// Logout unlinks a channel's account.
func (c *Client) Logout(ctx context.Context, channel string) error {
	return c.remove(ctx, loginPath(channel))
}

// Pairings lists the strangers who have asked to talk, and those who were admitted.
func (c *Client) Pairings(ctx context.Context, p Page) (PairingList, error) {
	return get[PairingList](ctx, c, "/api/pairings"+p.query())
}

// Pair admits whoever has a code.
func (c *Client) Pair(ctx context.Context, code string) (Pairing, error) {
	return call[Pairing](ctx, c, request{method: http.MethodPost, path: "/api/pairings/" + escape(code)})
}

// Unpair drops a request, or shuts out somebody who was admitted.
func (c *Client) Unpair(ctx context.Context, code string) error {
	return c.remove(ctx, "/api/pairings/"+escape(code))
}

// Send sends a message to a chat. It returns once that has arrived or met its
// first trouble, or after ten seconds. A pending delivery goes on by itself.
func (c *Client) Send(ctx context.Context, r SendRequest) (Delivery, error) {
	header := http.Header{idempotencyHeader: {cmp.Or(r.IdempotencyKey, rand.Text())}}
	return call[Delivery](ctx, c, request{method: http.MethodPost, path: "/api/deliveries", header: header, body: r})
}

// Deliveries lists the outbox.
func (c *Client) Deliveries(ctx context.Context, q DeliveryQuery) (DeliveryList, error) {
	return get[DeliveryList](ctx, c, "/api/deliveries"+q.query("channel", q.Channel, "state", q.State))
}

// Delivery returns a delivery.
func (c *Client) Delivery(ctx context.Context, id string) (Delivery, error) {
	return get[Delivery](ctx, c, "/api/deliveries/"+escape(id))
}

// RetryDelivery sends a failed or unknown delivery again, and returns as Send does.
func (c *Client) RetryDelivery(ctx context.Context, id string) (Delivery, error) {
	return call[Delivery](ctx, c, request{method: http.MethodPost, path: "/api/deliveries/" + escape(id) + "/retry"})
}

// DiscardDelivery takes a failed or unknown delivery off the list.
func (c *Client) DiscardDelivery(ctx context.Context, id string) error {
	return c.remove(ctx, "/api/deliveries/"+escape(id))
}
