package sandbox

import (
	"errors"
	"io"
	"os"
	"reflect"
	"sync"
	"time"
)

const (
	// streamCount is the number of standard streams. They come first among the files of a plan.
	streamCount = 3
	// outputTimeout limits the wait for output after the tree has ended. A process that escaped the
	// keeper could hold the pipes open forever.
	outputTimeout = 10 * time.Second
)

// streams connects a child's standard streams to the reader and writers of its Command.
type streams struct {
	child   []*os.File // the child's input, output and error
	opened  []*os.File // those of child that Reins must close once the keeper has them
	input   *os.File   // Reins's end of the input pipe, if there is one
	outputs []*os.File // Reins's ends of the output pipes
	copying sync.WaitGroup
}

func (s *streams) open(c Command) error {
	if err := errors.Join(s.addInput(c.Stdin), s.addOutput(c.Stdout)); err != nil {
		return err
	}
	// One pipe keeps the order of the two streams, and spares their writer concurrent calls.
	if c.Stdout != nil && reflect.ValueOf(c.Stdout).Comparable() && c.Stdout == c.Stderr {
		s.child = append(s.child, s.child[1])
		return nil
	}
	return s.addOutput(c.Stderr)
}

func (s *streams) addInput(from io.Reader) error {
	if file, ok := from.(*os.File); ok || from == nil {
		return s.addFile(file)
	}
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	s.addOpened(r)
	s.input = w
	return nil
}

// copyInput copies the reader to the child. It is called once the program runs, so that a failed
// start takes nothing from the reader.
func (s *streams) copyInput(from io.Reader) {
	if s.input == nil {
		return
	}
	go func() {
		_, _ = io.Copy(s.input, from)
		_ = s.input.Close()
	}()
}

func (s *streams) addOutput(to io.Writer) error {
	if file, ok := to.(*os.File); ok || to == nil {
		return s.addFile(file)
	}
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	s.addOpened(w)
	s.outputs = append(s.outputs, r)
	s.copying.Go(func() {
		_, _ = io.Copy(to, r)
		_ = r.Close()
	})
	return nil
}

// addFile gives the child the caller's own file, or the null device for nil.
func (s *streams) addFile(file *os.File) error {
	if file != nil {
		s.child = append(s.child, file)
		return nil
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err == nil {
		s.addOpened(null)
	}
	return err
}

func (s *streams) addOpened(file *os.File) {
	s.child = append(s.child, file)
	s.opened = append(s.opened, file)
}

// close waits until the child's output has been copied, and closes every pipe.
func (s *streams) close() {
	closeAll(s.opened)
	timeout := time.AfterFunc(outputTimeout, func() { closeAll(s.outputs) })
	defer timeout.Stop()
	s.copying.Wait()
	if s.input != nil {
		_ = s.input.Close()
	}
}
