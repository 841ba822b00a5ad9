package sandbox_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"reins/internal/host/sandbox"
)

// helperCommands are the commands that the test binary can run as a child.
var helperCommands = map[string]func(args []string) error{
	// send writes a greeting to a network and address.
	"send": func(args []string) error {
		conn, err := net.Dial(args[0], args[1])
		if err != nil {
			return err
		}
		defer func() { _ = conn.Close() }()
		if _, err := io.WriteString(conn, "hello"); err != nil {
			return err
		}
		_, err = conn.Read(make([]byte, 1))
		return err
	},
	// serve sends its first client a given number of bytes, and exits at once.
	"serve": func(args []string) error {
		l, err := net.Listen("tcp", args[0])
		if err != nil {
			return err
		}
		fmt.Println("ready")
		conn, err := l.Accept()
		if err != nil {
			return err
		}
		size, _ := strconv.Atoi(args[1])
		_, err = conn.Write(make([]byte, size))
		return err
	},
	"routes": func([]string) error {
		addresses, err := net.InterfaceAddrs()
		for _, a := range addresses {
			if !a.(*net.IPNet).IP.IsLoopback() {
				fmt.Println(a)
			}
		}
		return err
	},
	"rename": func(args []string) error { return os.Rename(args[0], args[1]) },
	// hog uses a number of MiB, and holds them until it is killed.
	"hog": func(args []string) error {
		size, _ := strconv.Atoi(args[0])
		memory, err := syscall.Mmap(-1, 0, size<<20, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
		for i := 0; i < len(memory); i += 4096 {
			memory[i] = 1
		}
		time.Sleep(2 * testTimeout)
		return err
	},
	// fill runs a shell script in a workspace, and prints the limit that it passed.
	"fill": func(args []string) error {
		p, err := sandbox.Start(sandbox.Command{Argv: sh(args[1])}, sandbox.Profile{Workspace: args[0]})
		if err != nil {
			return err
		}
		<-p.Done()
		fmt.Println(p.Exceeded())
		return nil
	},
	"mask": func(args []string) error {
		_, err := sandbox.Start(sandbox.Command{Argv: sh("")}, sandbox.Profile{Workspace: filepath.Dir(args[0]), Masked: args})
		return err
	},
	"support":  func([]string) error { return json.NewEncoder(os.Stdout).Encode(sandbox.Support()) },
	"truncate": func(args []string) error { return os.Truncate(args[0], 0) },
	// family starts the command stubborn as its child, and exits when its input ends.
	"family": func([]string) error {
		argv := helperCommand("stubborn")
		cmd := exec.Command(argv[0], argv[1:]...)
		cmd.Stdout = os.Stdout
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: runtime.GOOS == "linux"}
		if err := cmd.Start(); err != nil {
			return err
		}
		_, err := io.Copy(io.Discard, os.Stdin)
		return err
	},
	// stubborn prints its home, and ignores SIGTERM.
	"stubborn": func([]string) error {
		signal.Ignore(syscall.SIGTERM, syscall.SIGHUP)
		fmt.Println(os.Getenv("HOME"))
		time.Sleep(2 * testTimeout)
		return nil
	},
	// gateway plays Reins: it starts the command family with the given mode, workspace and pid
	// file.
	"gateway": func(args []string) error {
		c := sandbox.Command{Argv: helperCommand("family"), Stdin: os.Stdin, Stdout: os.Stdout, PIDFile: args[2]}
		p, err := sandbox.StartAs(c, sandbox.Profile{Off: mode(args[0]) == off, Workspace: args[1]}, mode(args[0]) == isolated)
		if err != nil {
			return err
		}
		fmt.Fprintln(os.Stderr, p.KeeperPID())
		<-p.Done()
		return nil
	},
}
