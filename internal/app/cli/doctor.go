package cli

import (
	"context"
	"fmt"

	"reins/client"
	"reins/internal/app"
	"reins/internal/app/config"
	"reins/internal/app/datadir"
	"reins/internal/app/doctor"
)

type doctorCmd struct {
	Offline bool `help:"Make no request of models, chat services or other servers."`
}

func (doctorCmd) Help() string {
	return "It changes nothing, and works with or without a running gateway. " +
		"It asks each model for up to 16 tokens. The exit status is 1 if it finds a fault."
}

func (cmd doctorCmd) Run(e *env) error {
	if err := e.requireLocal(); err != nil {
		return err
	}
	report := struct {
		OK       bool             `json:"ok"`
		Findings []doctor.Finding `json:"findings"`
	}{}
	counts := map[doctor.Status]int{}
	printFinding := func(f doctor.Finding) {
		f.Message = oneLine(f.Message)
		counts[f.Status]++
		report.Findings = append(report.Findings, f)
		if !e.json {
			e.printf("%-8s %-18s %s\n", f.Status, f.Check, f.Message)
		}
	}
	c, err := config.Load(e.source)
	if err == nil && c.Untrusted {
		err = errUntrustedConfig(c)
	} else if err == nil && c.DataDir.Has(datadir.RunnerKey) {
		err = fmt.Errorf("%s is a runner's data folder: name a gateway's with --data-dir", c.DataDir)
	}
	if err != nil {
		printFinding(doctor.Finding{Check: "config", Status: doctor.Fault, Message: err.Error()})
	} else {
		app.Diagnosis{Config: c, Version: version(), Running: runningGateway(c), Offline: cmd.Offline}.Run(e.ctx, printFinding)
	}
	if e.ctx.Err() != nil {
		return context.Cause(e.ctx)
	}
	report.OK = counts[doctor.Fault] == 0
	if err := e.show(report, func() {}); err != nil || report.OK {
		return err
	}
	return fmt.Errorf("faults to fix: %d", counts[doctor.Fault])
}

// runningGateway returns a client for the gateway that has locked the data folder, or nil if there
// is none.
func runningGateway(c *config.Config) *client.Client {
	if address := c.DataDir.Address(); address != "" && c.DataDir.IsLocked() {
		return client.New(address, gatewayToken(c))
	}
	return nil
}
