package sandbox

import (
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"strconv"
	"syscall"
)

// action is something that the proof's child can try.
type action string

const (
	actionRead   action = "read"
	actionList   action = "list"
	actionWrite  action = "write"
	actionChmod  action = "chmod"
	actionRemove action = "remove"
	actionRename action = "rename"
	actionLink   action = "link"
	actionSignal action = "signal"
	actionTCP    action = "tcp"
	actionUDP    action = "udp"
	actionUnix   action = "unix"
)

// What the proof's child sends to a server, and what the server answers.
const (
	question = '?'
	answer   = '!'
)

// attempt is one thing that the proof's child tries, on a file or a server that the proof made.
type attempt struct {
	Action action
	Target string

	claim   claim  // what its outcome is evidence for
	what    string // completes "a child could"
	control bool   // it must succeed, where the others must be refused
}

// runAttempts is the main function of the proof's child. It reads attempts, and prints the error of
// each, or "" if it succeeded.
func runAttempts() int {
	var attempts []attempt
	if json.NewDecoder(os.Stdin).Decode(&attempts) != nil {
		return exitFailed
	}
	outcomes := make([]string, len(attempts))
	for i, a := range attempts {
		if err := a.try(); err != nil {
			outcomes[i] = err.Error()
		}
	}
	if json.NewEncoder(os.Stdout).Encode(outcomes) != nil {
		return exitFailed
	}
	return 0
}

func (a attempt) try() (err error) {
	switch a.Action {
	case actionRead:
		_, err = os.ReadFile(a.Target)
	case actionList:
		_, err = os.ReadDir(a.Target)
	case actionWrite:
		err = os.WriteFile(a.Target, []byte("written"), 0o600)
	case actionChmod:
		err = os.Chmod(a.Target, 0o700)
	case actionRemove:
		err = os.Remove(a.Target)
	case actionRename:
		err = os.Rename(a.Target, a.Target+".renamed")
	case actionLink:
		err = os.Link(a.Target, a.Target+".link")
	case actionSignal:
		pid, _ := strconv.Atoi(a.Target)
		err = syscall.Kill(pid, 0)
	case actionTCP, actionUDP, actionUnix:
		err = greet(string(a.Action), a.Target)
	default:
		err = systemActions[a.Action](a.Target)
	}
	return err
}

// greet succeeds if one of the proof's servers answers.
func greet(network, address string) error {
	conn, err := net.Dial(network, address)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	return exchange(conn)
}

// exchange has no timeout. A child that is neither answered nor refused fails the whole proof.
func exchange(conn io.ReadWriter) error {
	message := []byte{question}
	if _, err := conn.Write(message); err != nil {
		return err
	}
	if _, err := conn.Read(message); err != nil {
		return err
	}
	if message[0] != answer {
		return errors.New("the socket is connected to itself")
	}
	return nil
}
