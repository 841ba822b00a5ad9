package runner

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"reins/internal/base/panics"
	"reins/internal/core/auth"
	"reins/internal/core/run"
	"reins/internal/wire/link"
)

var errStale = errors.New("the gateway is ahead of this runner's list of runs, so the runner registers again")

// conn is the runner's end of one connection to the gateway.
type conn struct {
	*link.Conn
	link.Ready
	// acked is the sequence number of the latest report that the gateway has acknowledged.
	acked atomic.Int64
}

func (c *conn) supports(want link.Capability) bool { return slices.Contains(c.Capabilities, want) }

// connect dials the gateway, and serves the connection until it fails. It returns the connection if
// the handshake succeeded, and always returns an error.
func (r *Runner) connect(ctx context.Context) (*conn, error) {
	dialling, cancel := context.WithTimeout(ctx, 10*time.Second)
	ws, _, err := websocket.Dial(dialling, r.opts.URL, nil)
	cancel()
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: link.NewConn(ws, link.Runner, r.opts.Key)}
	defer c.Close()
	if err := r.handshake(ctx, c); err != nil {
		return nil, err
	}
	r.opts.Log.Info("connected", "runner", c.Name, "share", r.opts.Info.Share)

	ctx, disconnect := context.WithCancelCause(ctx)
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer c.Close()
	defer disconnect(nil)
	tasks.Go(func() { c.SendHeartbeats(ctx) })
	tasks.Go(func() { disconnect(panics.Catch(func() error { return r.sendReports(ctx, c) })) })
	checks := r.setConn(c)
	defer r.setConn(nil)
	tasks.Go(func() {
		for _, f := range checks {
			c.Send(f)
		}
	})
	for {
		f, err := c.Receive(ctx)
		if err == nil {
			err = panics.Catch(func() error { return r.handleFrame(ctx, c, f) })
		}
		if err != nil {
			return c, err
		}
	}
}

func (r *Runner) handshake(ctx context.Context, c *conn) (err error) {
	hello := link.Register{
		Protocol: link.Protocol, PublicKey: r.opts.Key.Public().(ed25519.PublicKey), Nonce: auth.Random(), Token: r.opts.Token,
		Capabilities: []link.Capability{link.CapContract, link.CapGuard, link.CapPolicyCheck, link.CapUndo}, RunnerInfo: r.opts.Info, Keys: r.keys.ids(),
	}
	if r.opts.BorrowedModels != nil {
		hello.Capabilities = append(hello.Capabilities, link.CapModelKeys)
	}
	hello.FirstSeq, hello.Runs, err = r.Store.Backlog(ctx)
	if err != nil {
		return err
	} else if len(hello.Runs) > link.MaxListed {
		hello.Runs = hello.Runs[:link.MaxListed]
		hello.MoreRuns = true
	}
	c.Send(link.New(link.TypeRegister, hello))
	c.Bind(hello.Nonce)
	answer, key, err := c.ReceiveFirst(ctx)
	switch {
	case err != nil:
		return err
	case !key.Equal(r.opts.Gateway):
		return errors.New("whoever answered does not have the gateway's key: check --url; " +
			"if the gateway's secret_key has changed, remove the runner there, add it again, and use the new token")
	case answer.Type == link.TypeRefused:
		return parseRefusal(answer)
	case answer.Type != link.TypeReady || run.Decode(answer.Payload, &c.Ready) != nil || c.Protocol != link.Protocol ||
		c.SessionID == "" || answer.Tenant == "" || c.Limits.Window < 1 || c.Limits.HeartbeatMS < 1:
		return errors.New("the gateway's answer cannot be read: update the runner")
	}
	if r.opts.Joined != nil {
		if err := r.opts.Joined(); err != nil {
			return err
		}
		r.opts.Joined = nil
		r.opts.Token = ""
	}
	if !c.supports(link.CapGuard) { // not a refusal, so that the runner connects as soon as the gateway is updated
		return errors.New("the gateway is too old to keep this runner's approvals and reports: update the gateway")
	}
	if err := r.Store.DropReports(ctx, c.PeerLastSeq); err != nil {
		return err
	}
	// After this ledger is restored from a backup, it reuses sequence numbers, so DropReports can delete
	// a result that the gateway never got. Register again without that run, or the gateway waits forever.
	_, left, err := r.Store.Backlog(ctx)
	if err != nil || slices.ContainsFunc(hello.Runs, func(id string) bool { return !slices.Contains(left, id) }) {
		return cmp.Or(err, errStale)
	}
	c.Open(c.Ready, answer.Tenant)
	c.acked.Store(c.PeerLastSeq)
	c.Send(link.New(link.TypeHeartbeat, nil))
	return nil
}

func parseRefusal(f link.Frame) error {
	var reason link.Refused
	_ = json.Unmarshal(f.Payload, &reason) // a malformed refusal still counts
	return refusedError{errors.New(run.Clip(reason.Message, 500))}
}

// sendReports sends the outbox's reports in order, with at most a window of them unacknowledged. It
// deletes the acknowledged ones.
func (r *Runner) sendReports(ctx context.Context, c *conn) error {
	sent, dropped := c.PeerLastSeq, c.PeerLastSeq
	for {
		acked := c.acked.Load()
		if room := c.Limits.Window - int(sent-acked); room > 0 {
			reports, err := r.Store.ReportsAfter(ctx, max(sent, acked), room)
			if err != nil {
				return err
			}
			for _, report := range reports {
				var f link.Frame
				if err := json.Unmarshal(report.Body, &f); err != nil {
					return err
				}
				f.Seq = report.Seq
				sent = report.Seq
				c.Send(r.stripContent(f))
			}
			if len(reports) > 0 {
				continue
			}
		}
		if acked > dropped {
			if err := r.Store.DropReports(ctx, acked); err != nil {
				return err
			}
			dropped = acked
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-r.outboxChanged:
		}
	}
}
