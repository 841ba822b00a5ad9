package imessage

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strconv"

	"reins/internal/ingress/channel"
	"reins/internal/ingress/channel/stdio"
)

// Why a row is ignored.
const (
	oldHistory  = "older than the channel"
	textMessage = "SMS or RCS, and sms is not set"
	noHandle    = "sender is not a phone number or an e-mail address"
)

// threadDepth is how far back in a chat the start of a thread is looked for.
const threadDepth = 200

var errOverflow = errors.New("imsg ended the subscription")

type subscription struct {
	Since       int64 `json:"since_rowid"`
	Attachments bool  `json:"attachments"`
}

func (a *adapter) Listen(ctx context.Context, in channel.Inbox) error {
	p, err := a.program.Start(ctx)
	if err != nil {
		return err
	}
	defer p.Close()
	w := watcher{adapter: a, process: p, in: in}
	w.cursor, err = a.resume(ctx, p)
	if err != nil {
		return explain(err)
	}
	if err := call(ctx, p, "watch.subscribe", subscription{w.cursor.Row, true}, nil); err != nil {
		return explain(err)
	}
	_ = os.RemoveAll(a.outgoing) // what a crash left
	a.connected.Store(p)
	defer a.connected.Store(nil)
	in.Connected(channel.Account{ID: "messages", Name: "Messages"}) // imsg does not say who is signed in
	err = p.Serve(w.handle)
	if errors.Is(err, errOverflow) {
		return nil
	}
	return explain(err)
}

// watcher passes on the rows of one subscription.
type watcher struct {
	*adapter
	process *stdio.Process
	in      channel.Inbox
	cursor  cursor
}

func (w *watcher) handle(ctx context.Context, n stdio.Notice) error {
	var params struct {
		Message row         `json:"message"`
		Error   stdio.Error `json:"error"`
	}
	err := json.Unmarshal(n.Params, &params)
	switch r := params.Message; {
	case n.Method == "watch.overflow":
		return errOverflow
	case n.Method == "error":
		return errors.New("imsg stopped watching Messages: " + params.Error.Error())
	case n.Method == "", n.Method == "message" && (err != nil || r.ID <= 0):
		w.in.Ignore(channel.Malformed, r.GUID)
	case n.Method == "message":
		if err := w.receive(ctx, r); err != nil {
			return err
		}
		w.cursor.advance(r)
		return w.save(ctx, w.cursor)
	}
	return nil
}

func (w *watcher) receive(ctx context.Context, r row) error {
	m, reason := w.translate(r)
	if reason == "" && r.CreatedAt.Before(w.cursor.Floor) {
		reason = oldHistory
	}
	if reason != "" {
		w.in.Ignore(reason, cmp.Or(r.Sender, strconv.FormatInt(r.ID, 10)))
		return nil
	}
	if r.Thread != "" && !m.Own {
		rows, err := history(ctx, w.process, r.ChatID, threadDepth)
		if err != nil && ctx.Err() != nil {
			return err // any other failure costs only the quotation
		}
		if i := slices.IndexFunc(rows, func(first row) bool { return first.GUID == r.Thread }); i >= 0 {
			m.Quoted, m.Addressed = rows[i].text(), m.Addressed || rows[i].FromMe
		}
	}
	return w.in.Receive(ctx, m)
}
