package runner

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"reins/internal/core/auth"
	"reins/internal/core/run"
	"reins/internal/wire/link"
)

var errStale = errors.New("the gateway is ahead of this runner's list of runs, so the runner registers again")

// session is one connection.
type session struct {
	*link.Conn
	link.Ready
	// acked is the last report that the gateway has.
	acked atomic.Int64
}

func (s *session) can(want link.Capability) bool { return slices.Contains(s.Capabilities, want) }

// connect makes a connection, and serves it until it fails. It returns the session, if there was one.
func (r *Runner) connect(ctx context.Context) (*session, error) {
	dialling, cancel := context.WithTimeout(ctx, 10*time.Second)
	ws, _, err := websocket.Dial(dialling, r.opts.URL, nil)
	cancel()
	if err != nil {
		return nil, err
	}
	s := &session{Conn: link.NewConn(ws, link.Runner, r.opts.Key)}
	defer s.Close()
	if err := r.greet(ctx, s); err != nil {
		return nil, err
	}
	r.opts.Log.Info("connected", "runner", s.Name, "share", r.opts.Info.Share)

	ctx, hangUp := context.WithCancelCause(ctx)
	var duties sync.WaitGroup
	defer duties.Wait()
	defer s.Close()
	defer hangUp(nil)
	duties.Go(func() { s.Beat(ctx) })
	duties.Go(func() { hangUp(r.send(ctx, s)) })
	checks := r.adopt(s)
	defer r.adopt(nil)
	duties.Go(func() {
		for _, f := range checks {
			s.Send(f)
		}
	})
	for {
		f, err := s.Receive(ctx)
		if err == nil {
			err = r.obey(ctx, s, f)
		}
		if err != nil {
			return s, err
		}
	}
}

func (r *Runner) greet(ctx context.Context, s *session) (err error) {
	hello := link.Register{
		Protocol: link.Protocol, PublicKey: r.opts.Key.Public().(ed25519.PublicKey), Nonce: auth.Random(), Token: r.opts.Token,
		Capabilities: []link.Capability{link.CapContract, link.CapPolicyCheck}, RunnerInfo: r.opts.Info, Keys: r.keys.ids(),
	}
	if r.opts.Borrower != nil {
		hello.Capabilities = append(hello.Capabilities, link.CapModelKeys)
	}
	hello.FirstSeq, hello.Runs, err = r.Store.Backlog(ctx)
	if err != nil {
		return err
	} else if len(hello.Runs) > link.MaxListed {
		hello.Runs, hello.MoreRuns = hello.Runs[:link.MaxListed], true
	}
	s.Send(link.New(link.TypeRegister, hello))
	s.Bind(hello.Nonce)
	answer, key, err := s.Greeting(ctx)
	switch {
	case err != nil:
		return err
	case !key.Equal(r.opts.Gateway):
		return errors.New("whoever answered does not have the gateway's key: check --url; if the gateway's secret_key has changed, remove the runner there, add it again, and use the new token")
	case answer.Type == link.TypeRefused:
		return refused(answer)
	case answer.Type != link.TypeReady || run.Decode(answer.Payload, &s.Ready) != nil || s.Protocol != link.Protocol ||
		s.SessionID == "" || answer.Tenant == "" || s.Limits.Window < 1 || s.Limits.HeartbeatMS < 1:
		return errors.New("the gateway's answer cannot be read: update the runner")
	}
	if r.opts.Joined != nil {
		if err := r.opts.Joined(); err != nil {
			return err
		}
		r.opts.Joined, r.opts.Token = nil, ""
	}
	if err := r.Store.DropReports(ctx, s.PeerLastSeq); err != nil {
		return err
	}
	// If this ledger was restored, the gateway has not had what was dropped, and would wait for a run that was listed.
	if _, left, err := r.Store.Backlog(ctx); err != nil || slices.ContainsFunc(hello.Runs, func(id string) bool { return !slices.Contains(left, id) }) {
		return cmp.Or(err, errStale)
	}
	s.Open(s.Ready, answer.Tenant)
	s.acked.Store(s.PeerLastSeq)
	s.Send(link.New(link.TypeHeartbeat, nil))
	return nil
}

func refused(f link.Frame) error {
	var why link.Refused
	_ = json.Unmarshal(f.Payload, &why) // it is a refusal whatever it says
	return refusal{fmt.Errorf("%s", run.Clip(why.Message, 500))}
}

// send sends the outbox from the gateway's last report on, within the window,
// and clears away what is acknowledged.
func (r *Runner) send(ctx context.Context, s *session) error {
	sent, dropped := s.PeerLastSeq, s.PeerLastSeq
	for {
		acked := s.acked.Load()
		if room := s.Limits.Window - int(sent-acked); room > 0 {
			reports, err := r.Store.ReportsAfter(ctx, max(sent, acked), room)
			if err != nil {
				return err
			}
			for _, report := range reports {
				var f link.Frame
				if err := json.Unmarshal(report.Body, &f); err != nil {
					return err
				}
				f.Seq, sent = report.Seq, report.Seq
				s.Send(r.withhold(f))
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
		case <-r.wakeUp:
		}
	}
}
