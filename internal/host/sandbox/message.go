package sandbox

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
)

const (
	// lengthBytes is the size of the length that precedes a message's JSON.
	lengthBytes = 4
	// maxMessageFiles is as many descriptors as Linux passes in one message.
	maxMessageFiles = 253
)

// startReport says whether the program started. The launcher sends it to the keeper, and the keeper
// to Reins.
type startReport struct {
	Error string
	Child processID // meaningless outside the keeper's PID namespace
}

func (r startReport) err() error {
	if r.Error == "" {
		return nil
	}
	return errors.New(r.Error)
}

// exitReport is the keeper's last message. The keeper sends it when the tree is gone, so that Reins
// need not wait for the kernel to take the namespaces down.
type exitReport struct {
	Code     int
	Exceeded string
}

// send writes a message to a control socket, with copies of the files attached.
func send(control *net.UnixConn, message any, files ...*os.File) error {
	text, err := json.Marshal(message)
	if err != nil {
		return err
	}
	var fds []int
	for _, f := range files {
		fds = append(fds, int(f.Fd()))
	}
	var rights []byte
	if len(fds) > 0 {
		rights = syscall.UnixRights(fds...)
	}
	text = append(binary.BigEndian.AppendUint32(nil, uint32(len(text))), text...)
	n, _, err := control.WriteMsgUnix(text, rights, nil)
	if err == nil && n < len(text) {
		_, err = control.Write(text[n:])
	}
	return err
}

// receive reads one message, and returns the files that came with it. It returns io.EOF if the other
// end has closed the socket.
func receive(control *net.UnixConn, message any) (files []*os.File, err error) {
	length := make([]byte, lengthBytes)
	rights := make([]byte, syscall.CmsgSpace(4*maxMessageFiles))
	n, m, _, _, err := control.ReadMsgUnix(length, rights)
	if err != nil {
		return nil, err
	}
	attached, _ := syscall.ParseSocketControlMessage(rights[:m])
	for _, a := range attached {
		fds, _ := syscall.ParseUnixRights(&a)
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "received"))
		}
	}
	_, err = io.ReadFull(control, length[n:])
	if err == nil {
		text := make([]byte, binary.BigEndian.Uint32(length))
		_, err = io.ReadFull(control, text)
		err = errors.Join(err, json.Unmarshal(text, message))
	}
	if err != nil {
		closeAll(files)
		return nil, err
	}
	return files, nil
}

func closeAll(files []*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}
