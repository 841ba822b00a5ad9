package crash

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"reins/client"
	"reins/internal/core/run"
	"reins/internal/ingress/channel/telegram/telegramtest"
)

// attempt is how long an outsider waits for an answer to begin before it asks again.
const attempt = 3 * time.Second

// rig is the nodes, their database, and the world around them.
type rig struct {
	options
	history
	dir      string
	nodes    []*node
	server   *server // nil on SQLite
	ledger   database
	client   *client.Client // through the balancer
	world    string         // the URL of the fakes
	telegram *telegramtest.Server

	life    context.Context // of the load and the fakes
	stop    context.CancelFunc
	tasks   sync.WaitGroup
	slots   chan struct{} // one for each ticket that is being played
	closers []func()
	spared  int // the tickets below it are not to be damaged
}

// newRig returns with every node ready. The rig must be closed even after an error.
func newRig(ctx context.Context, o options) (r *rig, err error) {
	r = &rig{options: o, slots: make(chan struct{}, maxPlaying)}
	r.began, r.refusals, r.secrets = time.Now(), map[string]int{}, map[string]string{}
	r.life, r.stop = context.WithCancel(ctx)
	parent, err := filepath.Abs(o.parent)
	if err != nil {
		return r, err
	}
	r.dir, err = os.MkdirTemp(parent, "reins-crash-")
	if err != nil {
		return r, err
	}
	for _, step := range []func(context.Context) error{r.build, r.makeDatabase, r.makeNodes, r.open} {
		if err := step(ctx); err != nil {
			return r, err
		}
	}
	return r, nil
}

func (r *rig) atClose(f func()) { r.closers = append(r.closers, f) }

func (r *rig) close() {
	r.stop()
	for _, f := range slices.Backward(r.closers) {
		f()
	}
	r.tasks.Wait()
}

func (r *rig) build(ctx context.Context) (err error) {
	if r.binary != "" {
		r.binary, err = filepath.Abs(r.binary)
		return err
	}
	r.binary = filepath.Join(r.dir, "reins")
	if out, err := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", r.binary, "reins/cmd/reins").CombinedOutput(); err != nil {
		return fmt.Errorf("build reins, which needs its source around the current folder: %w\n%s", err, out)
	}
	return nil
}

func (r *rig) makeDatabase(ctx context.Context) (err error) {
	if r.store == sqlite {
		return r.connect("sqlite", "file:"+filepath.Join(r.dir, "node1", "data", "reins.db")+"?mode=rw&_busy_timeout=5000")
	}
	r.server, err = newServer(ctx, filepath.Join(r.dir, "pg"))
	if err != nil {
		return err
	}
	r.atClose(func() { r.server.end(syscall.SIGQUIT) })
	if err := r.server.start(ctx); err != nil {
		return err
	}
	return r.connect("pgx", r.server.url())
}

func (r *rig) makeNodes(context.Context) error {
	for i := range r.nodeCount {
		address, err := r.reserveAddress()
		if err != nil {
			return err
		}
		name := fmt.Sprint("node", i+1)
		r.nodes = append(r.nodes, &node{name: name, dir: filepath.Join(r.dir, name), address: address})
	}
	impatient := r.transport()
	impatient.ResponseHeaderTimeout = attempt
	r.client = &client.Client{Token: rand.Text(), HTTP: &http.Client{Transport: impatient}}
	r.client.URL = r.serve(r.balancer(r.life))
	r.world, r.telegram = r.serve(r.fakes()), r.fakeTelegram()

	shared, err := r.sharedConfig()
	if err != nil {
		return err
	}
	for _, n := range r.nodes {
		config := fmt.Sprintf("listen: %s\ndata_dir: ./data\n%s", n.address, shared)
		if len(r.nodes) > 1 {
			config += fmt.Sprintf("node: {name: %s}\n", n.name)
		}
		if err := os.Mkdir(n.dir, 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(n.dir, "reins.yaml"), []byte(config), 0o600); err != nil {
			return err
		}
		r.atClose(func() { n.end(syscall.SIGKILL) })
	}
	return nil
}

// A call of the model "dear" sets aside just what it comes to cost, so that a
// single charge that is lost lets one call too many through.
const config = `public_url: %[1]s
auth: {token: %[2]s}
secret_key: %[2]s-%[2]s
limits: {drain: 2s}
retention: {runs: %[3]s}
fetch: {allow_private: true}
webhooks: {allow_private: true, retry_delays: [200ms, 200ms, 500ms, 500ms, 1s, 1s, 1s, 1s, 1s, 1s]}
channels:
  telegram: {%[4]s, allow_from: ["*"], messages_per_hour: 100000}
providers:
  fake: {api: openai, base_url: %[5]s/v1}
models:
  cheap: {provider: fake, model: cheap, max_output_tokens: 1000, price: {input: 1, output: 1}}
  dear: {provider: fake, model: dear, max_output_tokens: %[6]d, price: {input: 0, output: %[7]g}}
agents:
  main: {model: cheap, budget: {daily_usd: 1000000}, policy: {rules: [{action: FETCH_URL, effect: allow}]}}
  asker: {model: cheap, budget: {daily_usd: 1000000}, policy: {default: ask}}
`

func (r *rig) sharedConfig() (string, error) {
	self, err := os.Executable()
	var b strings.Builder
	fmt.Fprintf(&b, config, r.client.URL, r.client.Token, r.retention, r.telegram.Settings(), r.world, dearTokens, dearUSD*1e6/dearTokens)
	for i := range twins {
		fmt.Fprintf(&b, "  hook%d: {runtime: webhook, webhook_url: %s/hook}\n", i, r.world)
		fmt.Fprintf(&b, "  job%d: {runtime: job, command: %s, model: cheap, sandbox: off, budget: {daily_usd: 1000000}, env: {%s: %s}}\n",
			i, run.JSON(append([]string{self}, jobAgentArgs...)), worldVariable, r.world)
	}
	for i := range r.tightAgents() {
		fmt.Fprintf(&b, "  tight%d: {model: dear, budget: {daily_usd: %.2f}}\n", i, float64(r.tightCalls())*dearUSD)
	}
	if r.server != nil {
		fmt.Fprintf(&b, "database: %q\n", r.server.url())
	}
	return b.String(), err
}

// open starts the nodes together on the empty database, and gives the webhook agents their secrets.
func (r *rig) open(ctx context.Context) error {
	if err := r.ready(ctx, r.nodes...); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for i := range twins {
		agent := fmt.Sprint("hook", i)
		s, err := insist(ctx, r, func() (client.Secret, error) { return r.client.RotateSecret(ctx, agent) })
		if err != nil {
			return fmt.Errorf("make a secret for %s: %w", agent, err)
		}
		r.note(func() { r.secrets[agent] = s.Secret })
	}
	return nil
}

func (r *rig) serve(h http.Handler) string {
	s := httptest.NewUnstartedServer(h)
	s.Config.BaseContext = func(net.Listener) context.Context { return r.life }
	s.Start()
	r.atClose(s.Close)
	return s.URL
}

func (r *rig) transport() *http.Transport {
	t := &http.Transport{MaxIdleConnsPerHost: maxPlaying, IdleConnTimeout: 5 * time.Second, DisableCompression: true}
	r.atClose(t.CloseIdleConnections)
	return t
}

// fetch makes one request that the public client has no method for.
func (r *rig) fetch(ctx context.Context, method, url string, header http.Header, body []byte) (status int, answer []byte, err error) {
	req, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	req.Header = header
	if header == nil {
		req.Header = http.Header{"Authorization": {"Bearer " + r.client.Token}}
	}
	resp, err := r.client.HTTP.Do(req)
	if err != nil {
		return 0, nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	answer, err = io.ReadAll(io.LimitReader(resp.Body, 4<<20))
	return resp.StatusCode, answer, err
}
