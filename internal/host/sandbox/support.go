package sandbox

import (
	"fmt"
	"sync"
)

// adviceOff ends an error that only a weaker setting, or another machine, can mend.
const adviceOff = "to run the agent unconfined, set `sandbox: off`"

// Protections is what a machine enforces on a child that is not Off.
type Protections struct {
	Files        bool   // it opens only what it was granted; without this, no such child starts
	TCP          bool   // it uses only its ports
	OtherNetwork bool   // it has no UDP, and no Unix socket of the host
	Processes    bool   // it can neither read nor signal other processes
	Isolated     bool   // it has its own view of files, processes and the network
	Reason       string // why Files or Isolated is false
}

// Support returns what this machine enforces. The first call finds out by
// starting a child, so Main must have been called.
func Support() Protections { return support() }

var support = sync.OnceValue(probe)

// String is one line for a log.
func (p Protections) String() string {
	if !p.Files {
		return "no sandbox: " + p.Reason
	}
	word := map[bool]string{true: "yes", false: "no"}
	text := fmt.Sprintf("files yes, TCP %s, other network %s, other processes %s, namespaces %s",
		word[p.TCP], word[p.OtherNetwork], word[p.Processes], word[p.Isolated])
	if p.Reason != "" {
		text += " (" + p.Reason + ")"
	}
	return text
}

func (p Protections) check() error {
	if !p.Files {
		return fmt.Errorf("this machine has no sandbox: %s; %s", p.Reason, adviceOff)
	}
	return nil
}
