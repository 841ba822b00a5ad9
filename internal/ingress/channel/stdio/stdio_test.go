package stdio

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"reins/internal/ingress/channel"
)

func startShell(t *testing.T, script string, args ...string) *Process {
	t.Helper()
	p, err := Program{Command: append([]string{"sh", "-c", script}, args...)}.Start(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

// serveAll returns the method of every notification, and why the program ended.
func serveAll(p *Process) (methods []string, err error) {
	err = p.Serve(func(_ context.Context, n Notification) error {
		methods = append(methods, n.Method)
		return nil
	})
	return methods, err
}

func isServiceError(err error) bool {
	_, is := errors.AsType[*channel.ServiceError](err)
	return is
}

func TestHandlerCanCallWhileNotificationsWait(t *testing.T) {
	p := startShell(t, `for m in a b c; do echo '{"method":"'$m'"}'; done
		read l; echo '{"id":9,"result":0}'; echo '{"id":1,"result":"one"}'
		read l; echo '{"id":2,"error":{"code":5,"message":"two"}}'; read l`)
	var got []string
	err := p.Serve(func(ctx context.Context, n Notification) error {
		var result string
		err := p.Call(ctx, "ask", nil, &result)
		got = append(got, n.Method+result)
		return err
	})
	if e, _ := errors.AsType[*Error](err); e == nil || e.Code != 5 || !slices.Equal(got, []string{"aone", "b"}) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestExit(t *testing.T) {
	p := startShell(t, `read l; echo noise; echo; echo '{"method":"last"}'; seq 5000 >&2; echo the cause >&2; exit 3`)
	if err := p.Call(t.Context(), "send", nil, nil); err == nil || isServiceError(err) {
		t.Errorf("a call that may have had an effect gave %#v", err)
	}
	methods, err := serveAll(p)
	text := err.Error()
	explained := strings.Contains(text, "exit status 3") && strings.HasSuffix(text, "5000 the cause")
	if !slices.Equal(methods, []string{"", "last"}) || !explained || len(text) > 700 {
		t.Errorf("got %q, %v", methods, err)
	}
	for _, gone := range []*Process{p, nil} {
		if err := gone.Call(t.Context(), "send", nil, nil); !isServiceError(err) {
			t.Errorf("a call that never left gave %#v", err)
		}
	}
}

func TestMissingProgram(t *testing.T) {
	for _, name := range []string{"no-such-program", filepath.Join(t.TempDir(), "absent")} {
		_, err := Program{Command: []string{name}, Install: "get it"}.Start(t.Context())
		if err == nil || err.Error() != name+" is not installed: get it" {
			t.Errorf("got %v", err)
		}
	}
}

func TestEnvironment(t *testing.T) {
	t.Setenv("ANTHROPIC_API_KEY", "secret")
	t.Setenv("https_proxy", "proxy")
	t.Setenv("LC_TIME", "C")
	methods, _ := serveAll(startShell(t, `echo "{\"method\":\"$ANTHROPIC_API_KEY,$https_proxy,$LC_TIME\"}"`))
	if !slices.Equal(methods, []string{",proxy,C"}) {
		t.Errorf("got %q", methods)
	}
}

func TestAStuckProgramIsKilledWithItsChildren(t *testing.T) {
	defer func(was time.Duration) { exitTimeout = was }(exitTimeout)
	exitTimeout = 10 * time.Millisecond
	path := filepath.Join(t.TempDir(), "pipe")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	p := startShell(t, `sleep 600 >"$0" & wait`, path)
	held, err := os.Open(path) // returns once the child has the other end
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = held.Close() }()
	ctx, cancel := context.WithDeadline(t.Context(), time.Now())
	defer cancel()
	_ = p.Call(ctx, "send", nil, nil)
	if _, err := serveAll(p); !strings.Contains(err.Error(), "did not answer send in time") {
		t.Errorf("got %v", err)
	}
	_, _ = io.ReadAll(held) // returns once the child is killed
}

func TestBacklogOverflowStopsTheProgram(t *testing.T) {
	p := startShell(t, "read l")
	for range maxBacklog / notificationOverhead {
		p.handleLine([]byte(`{"method":"m"}`))
	}
	methods, err := serveAll(p)
	if len(methods) != maxBacklog/(notificationOverhead+1) || !strings.Contains(err.Error(), "faster than they could be handled") {
		t.Errorf("got %d notices, %v", len(methods), err)
	}
}

func TestLineWriter(t *testing.T) {
	var got []string
	l := lineWriter{onLine: func(line []byte) { got = append(got, string(line)) }}
	for _, part := range []string{"o", "ne\ntwo\n \n", strings.Repeat("x", channel.MaxEventBytes), "x", "x\nthree\nunfinished"} {
		_, _ = l.Write([]byte(part))
	}
	if !slices.Equal(got, []string{"one\n", "two\n", "", "three\n"}) {
		t.Errorf("got %.20q", got)
	}
}
