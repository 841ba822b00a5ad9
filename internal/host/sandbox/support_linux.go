package sandbox

import (
	"crypto/rand"
	"net/netip"
	"os"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

// probe returns the first method that passes the proof.
func probe() proven {
	abi := landlockABI()
	switch {
	case auditArch() == 0:
		return unconfined("Reins cannot confine programs on " + runtime.GOARCH)
	case abi == 0:
		return unconfined("the kernel lacks Landlock, which needs Linux 5.13 and landlock among its lsm= options")
	}
	isolated := prove(method{Isolated: true}, true)
	if isolated.Files {
		return isolated
	}
	cause := "Reins cannot use user namespaces here (" + isolated.Reason + "): " + namespaceAdvice(os.ReadFile)
	if abi < abiTruncate {
		return unconfined("the kernel is older than Linux 6.2, and " + cause)
	}
	found := prove(method{KeeperConnects: true}, false)
	if !found.connects { // as when the keeper may not read its children's memory
		found = prove(method{}, false)
	}
	found.Reason = joinReasons(found.Reason, cause)
	return found
}

// namespaceAdvice says how to allow user namespaces on the machine whose files readFile reads.
func namespaceAdvice(readFile func(string) ([]byte, error)) string {
	has := func(path, value string) bool {
		text, err := readFile(path)
		return err == nil && strings.TrimSpace(string(text)) == value
	}
	switch {
	case has("/.dockerenv", ""):
		return "start the container with --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined"
	case has("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1"):
		return "give reins an AppArmor profile with the rule `userns,`, or set the sysctl kernel.apparmor_restrict_unprivileged_userns=0"
	case has("/proc/sys/kernel/unprivileged_userns_clone", "0"):
		return "set the sysctl kernel.unprivileged_userns_clone=1"
	case has("/proc/sys/user/max_user_namespaces", "0"):
		return "raise the sysctl user.max_user_namespaces"
	}
	return "let its container or service create them, and mount /proc in them"
}

// checkMachine fails if this machine has no sandbox. It avoids the cost of Support if Landlock
// alone is enough.
func checkMachine() error {
	if auditArch() != 0 && landlockABI() >= abiTruncate {
		return nil
	}
	return Support().check()
}

// systemAttempts returns the ways out that only Linux has. address is a forbidden TCP server's.
func systemAttempts(p *proof, address string) []attempt {
	return []attempt{
		{claim: claimTCP, what: "use MPTCP", Action: actionMPTCP, Target: address},
		{claim: claimTCP, what: "use TCP Fast Open", Action: actionFastOpen, Target: address},
		{claim: claimOtherNetwork, what: "reach an abstract Unix socket", Action: actionUnix, Target: p.serve("unix", "@reins-"+rand.Text())},
	}
}

const (
	actionMPTCP    action = "mptcp"
	actionFastOpen action = "fast open"
)

var systemActions = map[action]func(target string) error{
	actionMPTCP: func(target string) error { return greetRaw(target, unix.IPPROTO_MPTCP, unix.Connect) },
	actionFastOpen: func(target string) error {
		return greetRaw(target, 0, func(fd int, to unix.Sockaddr) error { return unix.Sendto(fd, []byte{0}, unix.MSG_FASTOPEN, to) })
	},
}

// greetRaw is greet for a socket that package net cannot make, or would replace by a plain one.
func greetRaw(target string, protocol int, connect func(int, unix.Sockaddr) error) error {
	address, err := netip.ParseAddrPort(target)
	if err != nil {
		return err
	}
	family, to := sockaddr(address)
	fd, err := unix.Socket(family, unix.SOCK_STREAM, protocol)
	if err != nil {
		return err
	}
	socket := os.NewFile(uintptr(fd), target)
	defer func() { _ = socket.Close() }()
	if err := connect(fd, to); err != nil {
		return err
	}
	return exchange(socket)
}
