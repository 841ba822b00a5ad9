package cluster

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httputil"
	"time"

	"reins/internal/core/run"
)

// maxForwardedBytes bounds the body of a forwarded request, which may be unauthenticated.
const maxForwardedBytes = 1 << 20

type forwardedKey struct{}

// Serve makes a server answer the requests that other nodes forward to this one, until it is shut
// down. It must be called before the server is first used.
func (node *Node) Serve(server *http.Server) {
	if node.n == 0 {
		return
	}
	earlier := server.ConnContext
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		if earlier != nil {
			ctx = earlier(ctx, conn)
		}
		if _, ok := conn.(tunnelConn); ok {
			return context.WithValue(ctx, forwardedKey{}, true)
		}
		return ctx
	}
	go func() { _ = server.Serve(node.tunnels) }()
}

// OnLeader returns a handler that calls next on the leader, and forwards to the leader from any
// other node.
func (node *Node) OnLeader(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch leader := node.leader(); {
		case node.Leads():
			next.ServeHTTP(w, r)
		case leader == 0 || leader == node.n || r.Context().Value(forwardedKey{}) != nil:
			unavailable(w, "no node leads just now: try again, and see that some node's node.leads is not false")
		default:
			node.proxy(leader).ServeHTTP(w, r)
		}
	})
}

// ProxyToRunOwner returns a handler that forwards a request to the node that is working on a run.
// It returns nil if that is this node or no node, or if the request has been forwarded once
// already.
func (node *Node) ProxyToRunOwner(ctx context.Context, runID string) http.Handler {
	if node.n == 0 || ctx.Value(forwardedKey{}) != nil {
		return nil
	}
	if n, _ := node.opts.Store.RunOwner(ctx, runID); n != 0 && n != node.n {
		return node.proxy(n)
	}
	return nil
}

func (node *Node) proxy(peer int64) http.Handler {
	return http.MaxBytesHandler(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "http", "node"
			for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
				r.Out.Header[name] = r.In.Header[name]
			}
		},
		Transport: &http.Transport{
			DialContext:       func(context.Context, string, string) (net.Conn, error) { return node.tunnels.dial(peer) },
			DisableKeepAlives: true, DisableCompression: true, ResponseHeaderTimeout: time.Minute,
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
				refuse(w, http.StatusRequestEntityTooLarge, run.Errorf(run.CodeTooLarge, "the request is over the limit of %d MiB", maxForwardedBytes>>20))
				return
			}
			unavailable(w, "the node that serves this did not answer ("+run.Clip(err.Error(), 100)+"): try again")
		},
	}, maxForwardedBytes)
}

func unavailable(w http.ResponseWriter, message string) {
	w.Header().Set("Retry-After", "1")
	refuse(w, http.StatusServiceUnavailable, &run.Error{Code: run.CodeUnavailable, Message: message})
}

func refuse(w http.ResponseWriter, status int, why *run.Error) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(run.JSON(struct {
		Error *run.Error `json:"error"`
	}{why}))
}
