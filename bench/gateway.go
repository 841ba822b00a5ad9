package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"reins/interop/peer"
)

// gateway is a server that is set up in a folder of its own, ready to start.
type gateway struct {
	name, home string
	address    *net.TCPAddr
	token      string
	command    func(context.Context) *exec.Cmd
}

type executable struct {
	path string
	size int64
}

// build makes the binary as a release does.
func build(ctx context.Context, dir string) (executable, error) {
	path := filepath.Join(dir, "reins-binary")
	cmd := exec.CommandContext(ctx, "go", "build", "-trimpath", "-ldflags=-s -w", "-o", path, "reins/cmd/reins")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return executable{}, fmt.Errorf("build: %w\n%s", err, out)
	}
	info, err := os.Stat(path)
	if err != nil {
		return executable{}, err
	}
	return executable{path, info.Size()}, nil
}

// prepare sets up Reins, and after it the peers that were asked for.
func prepare(dir, binary, modelURL string, o options) ([]*gateway, error) {
	reins, err := newGateway(dir, "reins")
	if err == nil {
		err = reins.useReins(binary, modelURL)
	}
	if err != nil {
		return nil, err
	}
	all := []*gateway{reins}
	for _, product := range o.products() {
		g, err := newGateway(dir, string(product))
		if err == nil {
			err = g.usePeer(o.peers, product, modelURL)
		}
		if err != nil {
			return nil, err
		}
		all = append(all, g)
	}
	return all, nil
}

func newGateway(dir, name string) (*gateway, error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	g := &gateway{name: name, home: filepath.Join(dir, name), address: free.Addr().(*net.TCPAddr), token: rand.Text()}
	return g, errors.Join(free.Close(), os.Mkdir(g.home, 0o700))
}

const reinsConfig = `
listen: %q
auth: {token: %q}
providers:
  fake: {api: openai, base_url: %q}
models:
  default: {provider: fake, model: instant, context_tokens: 200000, max_output_tokens: 4096}
agents:
  main: {runtime: builtin}
`

func (g *gateway) useReins(binary, modelURL string) error {
	g.command = func(ctx context.Context) *exec.Cmd {
		cmd := exec.CommandContext(ctx, binary, "serve")
		cmd.Dir, cmd.Env = g.home, []string{"HOME=" + g.home, "PATH=/usr/bin:/bin"}
		return cmd
	}
	return os.WriteFile(filepath.Join(g.home, "reins.yaml"), fmt.Appendf(nil, reinsConfig, g.address, g.token, modelURL), 0o600)
}

func (g *gateway) usePeer(dir string, product peer.Product, modelURL string) error {
	p, err := peer.New(dir, product, g.home)
	if err != nil {
		return err
	}
	g.command = func(ctx context.Context) *exec.Cmd { return p.Command(ctx, "gateway") }
	return p.BeGateway(peer.Gateway{Port: g.address.Port, Token: g.token, ModelURL: modelURL, ConcurrentRuns: sessions})
}

// process is a started gateway, with a connection to it.
type process struct {
	*conn
	group   int           // the process group, which has its children too
	startup time.Duration // from exec to hello-ok
	stop    func()
}

func (g *gateway) start(ctx context.Context) (*process, error) {
	log, err := os.Create(g.logPath())
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	ctx, end := context.WithCancelCause(ctx)
	cmd := g.command(ctx)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, 15*time.Second
	began := time.Now()
	if err := cmd.Start(); err != nil {
		end(nil)
		return nil, err
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait()
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // any children that it left
		end(fmt.Errorf("the gateway ended: %v", cmd.ProcessState))
	}()
	stop := func() {
		end(nil)
		<-exited
	}
	c, err := g.await(ctx, began)
	if err != nil {
		stop()
		return nil, err
	}
	return &process{c, cmd.Process.Pid, time.Since(began), func() {
		c.close()
		stop()
	}}, nil
}

// await connects as soon as it can. The pause between tries is a hundredth of
// the time so far: precise for a quick starter, and no burden on a slow one.
func (g *gateway) await(ctx context.Context, began time.Time) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		c, err := dial(ctx, "ws://"+g.address.String(), g.token)
		if err == nil {
			return c, nil
		}
		select {
		case <-ctx.Done():
			return nil, errors.Join(context.Cause(ctx), err)
		case <-time.After(max(time.Millisecond, time.Since(began)/100)):
		}
	}
}

func (g *gateway) logPath() string { return filepath.Join(g.home, "gateway.log") }

// lastWords returns the end of the gateway's output.
func (g *gateway) lastWords() []byte {
	log, _ := os.ReadFile(g.logPath())
	return log[max(0, len(log)-2000):]
}
