package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
)

// Bounds on a report: room for an error that quotes paths, and for as many
// descriptors as Linux passes at once.
const (
	maxReport = 16 << 10
	maxFiles  = 253
)

// report is the keeper's one message to Reins.
type report struct {
	Error string
	Child identity // meaningless outside the keeper's PID namespace
}

// send gives the files away with the report. If Reins is gone, the keeper
// learns that from the line.
func (r report) send(line *net.UnixConn, files []*os.File) {
	defer closeAll(files)
	var fds []int
	for _, f := range files {
		fds = append(fds, int(f.Fd()))
	}
	var rights []byte
	if len(fds) > 0 {
		rights = syscall.UnixRights(fds...)
	}
	text, _ := json.Marshal(r)
	if _, _, err := line.WriteMsgUnix(text, rights, nil); err != nil {
		_ = line.Close()
	}
}

func receiveReport(line *net.UnixConn) (child identity, files []*os.File, err error) {
	var r report
	text, rights := make([]byte, maxReport), make([]byte, syscall.CmsgSpace(4*maxFiles))
	n, m, _, _, err := line.ReadMsgUnix(text, rights)
	if err == nil {
		err = json.Unmarshal(text[:n], &r)
	}
	if err != nil {
		return identity{}, nil, fmt.Errorf("the keeper ended before it started the child: %w", err)
	}
	if r.Error != "" {
		return identity{}, nil, errors.New(r.Error)
	}
	messages, _ := syscall.ParseSocketControlMessage(rights[:m])
	for _, message := range messages {
		fds, _ := syscall.ParseUnixRights(&message)
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "listener"))
		}
	}
	return r.Child, files, nil
}

func closeAll(files []*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}
