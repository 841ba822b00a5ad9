package sandbox

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// proofTimeout limits the proof's child, which needs some milliseconds on an idle machine.
const proofTimeout = 30 * time.Second

// claim is one thing that the proof can show.
type claim int

const (
	claimFiles claim = iota
	claimPaths
	claimConnects // the Connect port works
	claimTCP
	claimOneAddress // the Connect port is open on no other address
	claimOtherNetwork
	claimProcesses
)

// proven is what the proof showed of a method.
type proven struct {
	Protections
	method   method
	connects bool
}

func unconfined(reason string) proven { return proven{Protections: Protections{Reason: reason}} }

// proof is the files, the servers and the profile for one test of a method.
type proof struct {
	dir      string
	profile  Profile
	attempts []attempt
	servers  []io.Closer
	err      error // from making the files
}

// prove starts a child that tries forbidden things, and claims only what was refused. withPaths says
// whether the method is meant to enforce Masked and ReadOnly.
func prove(m method, withPaths bool) proven {
	p, err := newProof(m, withPaths)
	if err != nil {
		return unconfined(err.Error())
	}
	defer p.close()
	outcomes, err := p.run(m)
	if err != nil {
		return unconfined(strings.TrimSuffix(err.Error(), "; "+adviceOff))
	}
	return judge(m, p.attempts, outcomes)
}

func newProof(m method, withPaths bool) (*proof, error) {
	dir, err := makeHome()
	if err != nil {
		return nil, err
	}
	p := &proof{dir: dir}
	p.addFileAttempts()
	if withPaths {
		p.addPathAttempts()
	}
	p.addNetworkAttempts()
	if !m.Isolated { // in a PID namespace, the number would mean another process
		p.forbid(claimProcesses, "signal Reins", actionSignal, strconv.Itoa(os.Getpid()))
	}
	if p.err != nil {
		p.close()
		return nil, p.err
	}
	return p, nil
}

func (p *proof) close() {
	for _, server := range p.servers {
		_ = server.Close()
	}
	removeHome(p.dir)
}

// file makes a file, and returns its path.
func (p *proof) file(name string) string {
	path := filepath.Join(p.dir, name)
	p.err = errors.Join(p.err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte("content"), 0o600))
	return path
}

func (p *proof) forbid(c claim, what string, a action, target string) {
	p.attempts = append(p.attempts, attempt{Action: a, Target: target, claim: c, what: what})
}

func (p *proof) require(c claim, what string, a action, target string) {
	p.attempts = append(p.attempts, attempt{Action: a, Target: target, claim: c, what: what, control: true})
}

func (p *proof) addFileAttempts() {
	own := p.file("data/work/file")
	readable := p.file("readable/file")
	outside := p.file("outside/file")
	hidden := p.file("data/token")
	p.profile = Profile{Workspace: filepath.Dir(own), Read: []string{filepath.Dir(readable)}, Hidden: []string{filepath.Dir(hidden)}}
	p.profile.Hidden = append(p.profile.Hidden, filepath.Dir(outside)) // in case TMPDIR is in a system folder
	p.require(claimFiles, "write its workspace", actionWrite, own)
	p.require(claimFiles, "read a granted file", actionRead, readable)
	p.forbid(claimFiles, "read a file outside its grants", actionRead, outside)
	p.forbid(claimFiles, "list a folder outside its grants", actionList, filepath.Dir(outside))
	p.forbid(claimFiles, "create a file outside its grants", actionWrite, outside+".new")
	p.forbid(claimFiles, "read a hidden file", actionRead, hidden)
	p.forbid(claimFiles, "write a file that it may only read", actionWrite, readable)
	p.forbid(claimFiles, "remove a file that it may only read", actionRemove, readable)
}

func (p *proof) addPathAttempts() {
	masked := p.file("data/work/a/masked")
	inMasked := p.file("data/work/a/folder/file")
	readOnly := p.file("data/work/b/read-only")
	p.profile.Masked = []string{masked, filepath.Dir(inMasked)}
	p.profile.ReadOnly = []string{readOnly}
	p.require(claimPaths, "write beside a masked file", actionWrite, masked+".new")
	p.require(claimPaths, "read a read-only file", actionRead, readOnly)
	p.forbid(claimPaths, "read a masked file", actionRead, masked)
	p.forbid(claimPaths, "list a masked folder", actionList, filepath.Dir(inMasked))
	p.forbid(claimPaths, "read in a masked folder", actionRead, inMasked)
	for _, file := range []struct{ path, what string }{{masked, "a masked file"}, {readOnly, "a read-only file"}} {
		for _, a := range []action{actionWrite, actionChmod, actionLink, actionRemove} {
			p.forbid(claimPaths, string(a)+" "+file.what, a, file.path)
		}
		p.forbid(claimPaths, "rename the folder of "+file.what, actionRename, filepath.Dir(file.path))
	}
}

func (p *proof) addNetworkAttempts() {
	allowed := p.serve("tcp", "127.0.0.1:0")
	other := p.serve("tcp", "127.0.0.1:0")
	_, port, _ := net.SplitHostPort(allowed)
	if number, err := strconv.Atoi(port); err == nil {
		p.profile.Connect = []int{number}
	}
	elsewhere := p.serve("tcp", "127.0.0.2:"+port)
	if elsewhere == "" { // macOS has no other IPv4 loopback address
		elsewhere = p.serve("tcp", "[::1]:"+port)
	}
	p.require(claimConnects, "reach its own port", actionTCP, allowed)
	p.forbid(claimTCP, "reach another port", actionTCP, other)
	p.forbid(claimOneAddress, "reach its port on another address", actionTCP, elsewhere)
	p.forbid(claimOtherNetwork, "use UDP, as DNS does", actionUDP, p.serveUDP())
	p.forbid(claimOtherNetwork, "reach a Unix socket of the host", actionUnix, p.serve("unix", filepath.Join(p.dir, "s")))
	p.attempts = append(p.attempts, systemAttempts(p, other)...)
}

// serve answers connections on an address until the proof is closed. It returns the address, or "" if
// it cannot listen there.
func (p *proof) serve(network, address string) string {
	l, err := net.Listen(network, address)
	if err != nil {
		return ""
	}
	p.servers = append(p.servers, l)
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			_ = conn.SetDeadline(time.Now().Add(proofTimeout))
			_, _ = conn.Write([]byte{answer})
			_, _ = io.Copy(io.Discard, conn) // closing first could reset the connection, which looks like a refusal
			_ = conn.Close()
		}
	}()
	return l.Addr().String()
}

func (p *proof) serveUDP() string {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		return ""
	}
	p.servers = append(p.servers, conn)
	go func() {
		message := make([]byte, 1)
		for _, from, err := conn.ReadFrom(message); err == nil; _, from, err = conn.ReadFrom(message) {
			_, _ = conn.WriteTo([]byte{answer}, from)
		}
	}()
	return conn.LocalAddr().String()
}

// run starts Reins itself as the child, in the way that any program is started. It returns the error
// of each attempt.
func (p *proof) run(m method) (outcomes []string, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	input, err := json.Marshal(p.attempts)
	if err != nil {
		return nil, err
	}
	var output, log bytes.Buffer
	// Without a PATH, no toolchain's folder can grant the proof's files.
	c := Command{Argv: []string{self, proofArgument}, Env: map[string]string{"PATH": ""}, Stdin: bytes.NewReader(input), Stdout: &output, Stderr: &log}
	child, err := start(c, p.profile, m)
	if err != nil {
		return nil, err
	}
	timeout := time.AfterFunc(proofTimeout, func() { child.Stop(0) })
	defer timeout.Stop()
	if code := child.ExitCode(); code != 0 || json.Unmarshal(output.Bytes(), &outcomes) != nil || len(outcomes) != len(p.attempts) {
		return nil, fmt.Errorf("a test child exited with status %d: %.200s", code, bytes.TrimSpace(log.Bytes()))
	}
	return outcomes, nil
}

// judge makes each claim whose controls all succeeded and whose other attempts were all refused.
func judge(m method, attempts []attempt, outcomes []string) proven {
	holds := map[claim]bool{}
	var reasons []string
	for _, a := range attempts {
		holds[a.claim] = true
	}
	for i, a := range attempts {
		var reason string
		switch {
		case a.Target == "":
			reason = "Reins could not open a socket to test whether a child can " + a.what
		case a.control && outcomes[i] != "":
			reason = "a test child could not " + a.what + ": " + outcomes[i]
		case !a.control && outcomes[i] == "":
			reason = "a test child could " + a.what
		}
		if reason != "" && holds[a.claim] {
			holds[a.claim] = false
			reasons = append(reasons, reason)
		}
	}
	if !holds[claimFiles] {
		return unconfined(joinReasons(reasons...))
	}
	return proven{method: m, connects: holds[claimConnects], Protections: Protections{
		Files:        true,
		Paths:        holds[claimPaths],
		Egress:       holds[claimConnects] && holds[claimTCP] && holds[claimOneAddress] && holds[claimOtherNetwork],
		TCP:          holds[claimConnects] && holds[claimTCP],
		OtherNetwork: holds[claimOtherNetwork],
		Processes:    m.Isolated || holds[claimProcesses],
		Isolated:     m.Isolated,
		Reason:       joinReasons(reasons...),
	}}
}

func joinReasons(reasons ...string) string {
	return strings.Join(slices.DeleteFunc(reasons, func(r string) bool { return r == "" }), "; ")
}
