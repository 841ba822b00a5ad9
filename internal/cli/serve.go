package cli

import (
	"errors"
	"log/slog"
	"time"

	"reins/internal/app"
	"reins/internal/config"
	"reins/internal/datadir"
	"reins/internal/model"
)

type serveCmd struct {
	Listen string `help:"Address to listen on. Default: the config's listen, or 127.0.0.1:18789." placeholder:"ADDR"`
}

func (s serveCmd) Run(e *env) error {
	e.source.Listen = s.Listen
	c, err := config.Load(e.source)
	if err != nil {
		return err
	}
	release, err := lockSoon(c.DataDir)
	if err != nil {
		return err
	}
	defer release()
	log := e.logger(slog.LevelInfo)
	gateway, err := app.Open(e.ctx, app.Options{Config: c, Log: log, Version: version()})
	if err != nil {
		return err
	}
	e.printf("Reins %s is listening on %s\n  data:   %s\n", version(), gateway.URL, c.DataDir)
	if c.File != "" {
		e.printf("  config: %s\n", c.File)
	}
	if c.Auth.Token == "" {
		e.printf("  token:  in %s\n", c.DataDir.Path(datadir.Token))
	} else if len(c.Auth.Token) < 16 {
		log.Warn("the token is short enough to guess: use 16 random characters or more")
	}
	if len(c.Models) == 0 {
		log.Warn("no model is set up: " + model.SetupHint)
	}
	return gateway.Run(e.ctx)
}

// lockSoon takes the data folder, allowing for a command that has it for a moment.
func lockSoon(dir datadir.Dir) (release func(), err error) {
	for deadline := time.Now().Add(time.Second); ; time.Sleep(25 * time.Millisecond) {
		if release, err = dir.Lock(); !errors.Is(err, datadir.ErrBusy) || time.Now().After(deadline) {
			return release, err
		}
	}
}
