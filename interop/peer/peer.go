// Package peer launches third-party programs, such as Clawdbot and OpenClaw, as clients of Reins or
// as servers to compare it with. They are not trusted: a peer runs with a temporary home folder,
// without the caller's environment, and only after Isolate.
package peer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Variable is the environment variable that names the folder filled by interop/install.
const Variable = "REINS_PEERS"

// Product is a peer, by the name of its npm package.
type Product string

// The peers.
const (
	Clawdbot Product = "clawdbot"
	OpenClaw Product = "openclaw"
	// Playground is Microsoft's stand-in for Teams.
	Playground Product = "m365agentsplayground"
	// Portkey is a model proxy, to compare the bridge with.
	Portkey Product = "portkey"
	// SandboxRuntime is Anthropic's sandbox, to compare ours with.
	SandboxRuntime Product = "sandbox-runtime"
)

// Peer is an installed product with a home of its own.
type Peer struct {
	product       Product
	home          string
	node, modules string
	entry         string
}

// New finds a product in the folder dir. home is an empty folder.
func New(dir string, product Product, home string) (*Peer, error) {
	if !isIsolated() {
		return nil, errors.New("a peer may run only where loopback is the only network: call peer.Isolate first")
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	node := "node24"
	entry := "openclaw/openclaw.mjs"
	switch product {
	case Clawdbot:
		node = "node22"
		entry = "clawdbot/dist/entry.js"
	case Playground:
		entry = "@microsoft/m365agentsplayground/cli.js"
	case SandboxRuntime:
		entry = "@anthropic-ai/sandbox-runtime/dist/cli.js"
	case Portkey:
		entry = "@portkey-ai/gateway/build/start-server.js"
	}
	modules := filepath.Join(dir, string(product), "node_modules")
	p := &Peer{product, home, filepath.Join(dir, node, "bin", "node"), modules, filepath.Join(modules, entry)}
	for _, path := range []string{p.node, p.entry} {
		if _, err := os.Stat(path); err != nil {
			return nil, fmt.Errorf("%w: run interop/install %s", err, dir)
		}
	}
	return p, nil
}

// Command returns the product's own command line.
func (p *Peer) Command(ctx context.Context, args ...string) *exec.Cmd {
	return p.command(ctx, append([]string{p.entry}, args...))
}

// Script returns a command that runs source as an ES module on the product's
// Node. It can import what is installed beside the product, and finds args from
// process.argv[1] on.
func (p *Peer) Script(ctx context.Context, source string, args ...string) *exec.Cmd {
	cmd := p.command(ctx, append([]string{"--input-type=module", "--eval", source, "--"}, args...))
	cmd.Dir = filepath.Dir(p.modules) // imports are resolved from here
	return cmd
}

func (p *Peer) command(ctx context.Context, args []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, p.node, args...)
	cmd.Dir = p.home
	cmd.Env = []string{
		"HOME=" + p.home, "TMPDIR=" + p.home, "PATH=" + filepath.Dir(p.node) + ":/usr/bin:/bin",
		"TERM=xterm-256color", "LANG=C.UTF-8", "NO_COLOR=1", "DO_NOT_TRACK=1", "AWS_EC2_METADATA_DISABLED=true",
	}
	for _, name := range []string{
		"DISABLE_BONJOUR", "SKIP_CANVAS_HOST", "SKIP_BROWSER_CONTROL_SERVER", "SKIP_GMAIL_WATCHER",
		"SKIP_CHANNELS", "NO_AUTO_UPDATE", "NO_RESPAWN",
	} {
		cmd.Env = append(cmd.Env, strings.ToUpper(string(p.product))+"_"+name+"=1")
	}
	return cmd
}

type object = map[string]any

// ConfigureClient makes the peer a client of the gateway at a ws:// URL.
func (p *Peer) ConfigureClient(url, token string) error {
	return p.configure(object{"gateway": object{"mode": "remote", "remote": object{"url": url, "token": token}}})
}

// Gateway holds the settings of a peer that runs as a gateway.
type Gateway struct {
	Port  int
	Token string
	// ModelURL is the base URL of an OpenAI chat API, including /v1.
	ModelURL       string
	ConcurrentRuns int
}

// ConfigureServer writes the config for the peer's "gateway" command, with every optional feature
// off.
func (p *Peer) ConfigureServer(g Gateway) error {
	off := object{"enabled": false}
	models := object{"mode": "replace", "providers": object{"fake": object{
		"baseUrl": g.ModelURL, "apiKey": "unused", "api": "openai-completions",
		"models": []object{{
			"id": "instant", "name": "instant", "reasoning": false, "input": []string{"text"},
			"contextWindow": 200_000, "maxTokens": 4096,
			"cost": object{"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0},
		}},
	}}}
	config := object{
		"gateway": object{"mode": "local", "bind": "loopback", "port": g.Port, "auth": object{"mode": "token", "token": g.Token}, "controlUi": off},
		"browser": off,
		"models":  models,
		"agents": object{"defaults": object{
			"model": object{"primary": "fake/instant"}, "workspace": filepath.Join(p.home, "workspace"),
			"skipBootstrap": true, "maxConcurrent": g.ConcurrentRuns, "heartbeat": object{"every": "0m"},
		}},
	}
	if p.product == Clawdbot {
		config["canvasHost"] = off
	} else {
		config["discovery"] = object{"mdns": object{"mode": "off"}}
		config["telemetry"] = off
		models["catalogRefresh"] = off
	}
	return p.configure(config)
}

func (p *Peer) configure(config object) error {
	config["update"] = object{"checkOnStart": false}
	data, err := json.Marshal(config)
	if err != nil {
		return err
	}
	dir := filepath.Join(p.home, "."+string(p.product))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, string(p.product)+".json"), data, 0o600)
}
