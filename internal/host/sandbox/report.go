package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
)

// A report has room for an error that quotes paths, and for as many descriptors as Linux passes in
// one message.
const (
	maxReportBytes = 16 << 10
	maxReportFiles = 253
)

// startReport is the only message that the keeper sends to Reins. It says whether the program
// started.
type startReport struct {
	Error string
	Child processID // meaningless outside the keeper's PID namespace
}

// send sends the report with the files attached, and closes the files. If Reins has exited, the
// keeper finds out when it reads the control socket.
func (r startReport) send(control *net.UnixConn, files []*os.File) {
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
	if _, _, err := control.WriteMsgUnix(text, rights, nil); err != nil {
		_ = control.Close()
	}
}

func receiveReport(control *net.UnixConn) (child processID, files []*os.File, err error) {
	var r startReport
	text := make([]byte, maxReportBytes)
	rights := make([]byte, syscall.CmsgSpace(4*maxReportFiles))
	n, m, _, _, err := control.ReadMsgUnix(text, rights)
	if err == nil {
		err = json.Unmarshal(text[:n], &r)
	}
	if err != nil {
		return processID{}, nil, fmt.Errorf("the keeper ended before it started the child: %w", err)
	}
	if r.Error != "" {
		return processID{}, nil, errors.New(r.Error)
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
