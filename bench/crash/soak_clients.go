package crash

import (
	"context"
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"net/http"
	"time"

	"github.com/coder/websocket"
	"github.com/tidwall/gjson"

	"reins/client"
)

const visitEvery = 500 * time.Millisecond

// transientClients connect repeatedly during the soak test, and usually disconnect without a clean
// close.
var transientClients = map[string]func(context.Context, *harness) error{
	"RPC":             visitRPC,
	"run events":      visitRun,
	"approval events": visitApprovals,
}

// visitRPC starts a run over a WebSocket. Half of the time it waits for the run's end and closes
// cleanly.
func visitRPC(ctx context.Context, h *harness) error {
	ctx, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()
	ws, err := withRetries(ctx, h, func() (*websocket.Conn, error) {
		ws, resp, err := websocket.Dial(ctx, h.client.URL, nil)
		if resp != nil && resp.StatusCode == http.StatusServiceUnavailable {
			return nil, client.ErrUnreachable
		}
		return ws, err
	})
	if err != nil {
		return err
	}
	defer func() { _ = ws.CloseNow() }()
	ws.SetReadLimit(4 << 20)
	call := func(method, params string, answers int) error {
		err := ws.Write(ctx, websocket.MessageText, fmt.Appendf(nil, `{"type":"req","id":%q,"method":%[1]q,"params":%s}`, method, params))
		for err == nil && answers > 0 {
			var frame []byte
			_, frame, err = ws.Read(ctx)
			if gjson.GetBytes(frame, "type").Str != "res" {
				continue
			}
			answers--
			if !gjson.GetBytes(frame, "ok").Bool() {
				return fmt.Errorf("%s was answered with %.300s", method, frame)
			}
		}
		return err
	}
	const connect = `{"minProtocol":3,"maxProtocol":4,"client":{"id":"cli","mode":"cli","version":"soak","platform":"go"},"auth":{"token":%q}}`
	if err := call("connect", fmt.Sprintf(connect, h.client.Token), 1); err != nil {
		return err
	}
	stays := mathrand.IntN(2)
	const params = `{"message":"Hello.","sessionKey":"agent:main:visit-%d","idempotencyKey":%q}`
	err = call("agent", fmt.Sprintf(params, h.ticketCount()/ticketsPerSessionSet, rand.Text()), 1+stays)
	if stays == 1 {
		_ = ws.Close(websocket.StatusNormalClosure, "")
	}
	return err
}

// visitRun disconnects from a run's event stream while the run is executing. The ticket's own
// client then cancels the run.
func visitRun(ctx context.Context, h *harness) error {
	t := h.addTicket(func(n int) *ticket {
		return &ticket{n: n, kind: kindTools, agent: "main", lag: visitEvery / 4, cancel: true, hang: true}
	})
	var id string
	err := waitForZero(ctx, 10*time.Millisecond, func() int {
		h.locked(func() {
			if len(t.ids) > 0 {
				id = t.ids[0]
			}
		})
		return 1 - len(id)
	})
	if err != nil {
		return err
	}
	_, err = withRetries(ctx, h, func() (client.Event, error) {
		for e, err := range h.client.Follow(ctx, id, 0) {
			return e, err
		}
		return client.Event{}, nil
	})
	return err
}

// visitApprovals opens the endless stream of approval events, and disconnects after a moment.
func visitApprovals(ctx context.Context, h *harness) error {
	ctx, cancel := context.WithTimeout(ctx, visitEvery/2)
	defer cancel()
	if status, body, _ := h.fetch(ctx, http.MethodGet, h.client.URL+"/api/approval-events", nil, nil); status/100 == 4 {
		return fmt.Errorf("it was answered with %d %.300s", status, body)
	}
	return nil
}
