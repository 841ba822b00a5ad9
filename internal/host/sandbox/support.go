package sandbox

import (
	"fmt"
	"sync"
)

// adviceOff is appended to errors that can be fixed only by turning the sandbox off or changing the
// machine.
const adviceOff = "to run the agent unconfined, set `sandbox: off`"

// Protections describes what this machine enforces on a child whose profile is not Off.
type Protections struct {
	Files        bool   // the child opens only granted paths; if false, Start refuses to run it
	Paths        bool   // Masked and ReadOnly hold; if false, Start refuses a profile that has them
	Egress       bool   // without Network and Listen, the Connect ports of 127.0.0.1 are the only way out
	TCP          bool   // the child uses only its Connect and Listen ports
	OtherNetwork bool   // the child cannot use UDP or the host's Unix sockets
	Processes    bool   // the child can neither read nor signal other processes
	Isolated     bool   // the child has its own mount, PID and network namespaces
	Reason       string // what is missing, and how to get it
}

// Support returns what this machine enforces. The first call finds out by starting a child that
// tries what is forbidden, so Main must have been called.
func Support() Protections { return support().Protections }

var support = sync.OnceValue(probe)

// String returns a one-line summary for the log.
func (p Protections) String() string {
	if !p.Files {
		return "no sandbox: " + p.Reason
	}
	word := map[bool]string{true: "yes", false: "no"}
	text := fmt.Sprintf("files yes, path rules %s, egress %s, TCP %s, other network %s, other processes %s, namespaces %s",
		word[p.Paths], word[p.Egress], word[p.TCP], word[p.OtherNetwork], word[p.Processes], word[p.Isolated])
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
