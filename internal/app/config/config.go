// Package config loads reins.yaml. Every fault is reported with the file and
// line, and the file is never written.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"reins/internal/agent/search"
	"reins/internal/app/datadir"
	"reins/internal/core/run"
	"reins/internal/host/forge"
	"reins/internal/model"
	"reins/internal/wire/link"
)

const (
	// FileName is looked for in the current folder, then in the data folder.
	FileName      = "reins.yaml"
	defaultListen = "127.0.0.1:18789"
)

// Config is the whole configuration, with defaults filled in and paths absolute.
type Config struct {
	Listen    string                    `json:"listen"`
	PublicURL string                    `json:"public_url"`
	DataDir   datadir.Dir               `json:"data_dir"`
	Database  string                    `json:"database"`
	SecretKey string                    `json:"secret_key"`
	Auth      Auth                      `json:"auth"`
	Limits    Limits                    `json:"limits"`
	Retention Retention                 `json:"retention"`
	Providers map[string]model.Provider `json:"providers"`
	Models    map[string]model.Settings `json:"models"`
	Agents    map[string]run.Agent      `json:"agents"`
	Channels  Channels                  `json:"channels"`
	Approvals Approvals                 `json:"approvals"`
	Fetch     Fetch                     `json:"fetch"`
	Bridge    Bridge                    `json:"bridge"`
	Webhooks  Webhooks                  `json:"webhooks"`
	Forges    map[string]forge.Settings `json:"forges"`
	Checks    map[string][]string       `json:"checks"`
	Search    search.Settings           `json:"search"`
	Node      Node                      `json:"node"`
	Runners   Runners                   `json:"runners"`
	// Transcription is for the built-in agent's voice notes.
	Transcription model.Transcription `json:"transcription"`
	// Share is for a runner's own config.
	Share link.Share `json:"share"`

	// File is the file that was read, or "".
	File string `json:"-"`
	// Untrusted is set if File was read only because it lies in the current folder,
	// where a cloned repository or an agent may have put it.
	Untrusted bool           `json:"-"`
	lines     map[string]int // dotted key → line
	// variables are those that the file refers to.
	variables map[string]string
}

// Auth holds the gateway's own token. If it is empty, one is kept in the data folder.
type Auth struct {
	Token string `json:"token"`
}

// Node is this gateway's place in a cluster.
type Node struct {
	// Name is made from the host's name and the data folder by default.
	Name string `json:"name"`
	// Leads, if false, leaves channels, schedules, runners and pull agents to other nodes.
	Leads *bool `json:"leads"`
}

// Limits bound the engine. Zero means the default.
type Limits struct {
	ConcurrentRuns int          `json:"concurrent_runs"`
	QueuedRuns     int          `json:"queued_runs"`
	Drain          run.Duration `json:"drain"`
}

// Retention says how long ended runs are kept. Zero is for ever.
type Retention struct {
	Runs run.Duration `json:"runs"`
}

// Approvals says how long a person has to decide. Zero means the default.
type Approvals struct {
	Timeout run.Duration `json:"timeout"`
}

// Fetch says whether fetch_url may reach this machine and private networks.
type Fetch struct {
	AllowPrivate bool `json:"allow_private"`
}

// Bridge fixes the bridge's address, which an agent that Reins does not start must know.
type Bridge struct {
	Listen string `json:"listen"`
}

// Webhooks is for all webhook and pull agents. Zero durations mean the defaults.
type Webhooks struct {
	AllowPrivate bool           `json:"allow_private"`
	CAFile       string         `json:"ca_file"`
	RetryDelays  []run.Duration `json:"retry_delays"`
	IdleTimeout  run.Duration   `json:"idle_timeout"`
	MaxRun       run.Duration   `json:"max_run"`
}

// Runners is for all of a gateway's runners. Zero durations mean the defaults.
type Runners struct {
	Heartbeat   run.Duration `json:"heartbeat"`
	LostAfter   run.Duration `json:"lost_after"`
	SendKeys    *bool        `json:"send_keys"`
	KeyLifetime run.Duration `json:"key_lifetime"`
}

// Source says where settings come from. Its fields are flags, which beat the
// environment, which beats the file.
type Source struct {
	File    string
	DataDir string
	Listen  string
	Env     func(name string) (string, bool)
	// Runner is set for a runner's, whose data folder is another by default.
	Runner bool
}

func (s Source) defaultDataDir() string {
	if s.Runner {
		return "~/.reins-runner"
	}
	return "~/.reins"
}

func (s Source) getenv(name string) string {
	value, _ := s.Env(name)
	return value
}

// Load reads and checks the configuration. Agents are checked later, by their
// runtimes; Blame places those faults.
func Load(s Source) (*Config, error) {
	c, err := read(s, nil)
	if err != nil {
		return nil, err
	}
	if err := c.addEnvironmentModel(s); err != nil {
		return nil, err
	}
	return c, c.Blame("", c.check())
}

// LoadConnection reads only what a command needs to find a running gateway, so that it
// works in a shell that lacks the gateway's other variables.
func LoadConnection(s Source) (*Config, error) { return LoadKeys(s, "auth") }

// LoadKeys reads only data_dir and the given top-level keys, and checks none.
func LoadKeys(s Source, keys ...string) (*Config, error) { return read(s, append(keys, "data_dir")) }

func read(s Source, only []string) (c *Config, err error) {
	c = &Config{Retention: Retention{Runs: run.Duration(90 * 24 * time.Hour)}, lines: map[string]int{}}
	dataDir := cmp.Or(s.DataDir, s.getenv("REINS_DATA_DIR"))
	c.File, err = s.findFile(cmp.Or(dataDir, s.defaultDataDir()))
	if err != nil {
		return nil, err
	}
	// What is overridden is not read, and so needs none of its variables.
	overridden := map[string]bool{"listen": s.Listen != "", "data_dir": dataDir != "", "auth.token": s.getenv("REINS_TOKEN") != ""}
	skip := func(key string) bool {
		top, _, _ := strings.Cut(key, ".")
		return overridden[key] || only != nil && !slices.Contains(only, top)
	}
	if c.File != "" {
		defaultFile, _ := s.absolute(".", filepath.Join(cmp.Or(dataDir, s.defaultDataDir()), FileName))
		c.Untrusted = cmp.Or(s.File, s.getenv("REINS_CONFIG")) == "" && c.File != defaultFile
		if err := s.decodeWithVariables(c, only, skip); err != nil {
			return nil, err
		}
	}
	base := filepath.Dir(c.File)
	if dataDir != "" {
		c.DataDir = datadir.Dir(dataDir)
		base = "."
	}
	path, err := s.absolute(base, cmp.Or(string(c.DataDir), s.defaultDataDir()))
	if err != nil {
		return nil, fmt.Errorf("%w: name the data folder with --data-dir", err)
	}
	c.DataDir = datadir.Dir(path)
	c.Listen = cmp.Or(s.Listen, c.Listen, defaultListen)
	c.Auth.Token = strings.TrimSpace(cmp.Or(s.getenv("REINS_TOKEN"), c.Auth.Token))

	return c, c.resolvePaths(s)
}

// resolvePaths makes the file's paths absolute, from its folder.
func (c *Config) resolvePaths(s Source) (err error) {
	resolve := func(key string, path *string) {
		var problem error
		*path, problem = s.absolute(filepath.Dir(c.File), *path)
		if problem != nil {
			err = c.Blame("", run.BadField(key, "%v", problem))
		}
	}
	for id, a := range c.Agents {
		a.ID = id
		for _, path := range a.Paths() {
			resolve("agents."+id, path)
		}
		c.Agents[id] = a
	}
	for name, argv := range c.Checks {
		if len(argv) > 0 && strings.Contains(argv[0], "/") {
			resolve("checks."+name, &argv[0])
		}
	}
	if c.Webhooks.CAFile != "" {
		resolve("webhooks.ca_file", &c.Webhooks.CAFile)
	}
	return err
}

// findFile returns the config file's absolute path, or "" if there is none.
func (s Source) findFile(dataDir string) (string, error) {
	if named := cmp.Or(s.File, s.getenv("REINS_CONFIG")); named != "" {
		return s.absolute(".", named)
	}
	for _, dir := range []string{".", dataDir} {
		path, err := s.absolute(".", filepath.Join(dir, FileName))
		if err != nil {
			continue
		}
		// sudo leaves a service's user in a working directory that it may not read.
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) && (dir != "." || !errors.Is(err, fs.ErrPermission)) {
			return path, nil
		}
	}
	return "", nil
}

func (s Source) absolute(base, path string) (string, error) {
	if path == "~" || strings.HasPrefix(path, "~/") {
		home := s.getenv("HOME")
		if home == "" {
			return "", fmt.Errorf("%s needs HOME, which is not set", path)
		}
		path = home + path[1:]
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(base, path)
	}
	return filepath.Abs(path)
}

// addEnvironmentModel gives a config with no models the one that the usual
// variables point to.
func (c *Config) addEnvironmentModel(s Source) error {
	provider, settings := model.FromEnvironment(s.getenv)
	if len(c.Models) > 0 || settings.Provider == "" {
		return nil
	}
	if err := provider.Check(); err != nil {
		return fmt.Errorf("the environment's settings for %s: %w", settings.Provider, err)
	}
	// The file's own providers stay as they are, since transcription may name one.
	if _, taken := c.Providers[settings.Provider]; taken {
		settings.Provider = "environment"
	}
	providers := map[string]model.Provider{settings.Provider: provider}
	maps.Copy(providers, c.Providers)
	c.Providers = providers
	c.Models = map[string]model.Settings{model.DefaultAlias: settings}
	return nil
}

// Blame turns a run.FieldError of the settings at a dotted key into an error
// with the file and line. It returns any other error as it is.
func (c *Config) Blame(key string, err error) error {
	e, ok := errors.AsType[*run.FieldError](run.Within(key, err))
	if !ok {
		return err
	}
	// A missing key is blamed on the nearest one above it.
	for at := e.Field; at != ""; at = at[:max(0, strings.LastIndexByte(at, '.'))] {
		if line, ok := c.lines[at]; ok {
			return fmt.Errorf("%s:%d: %w", c.File, line, e)
		}
	}
	return e
}
