package sandbox

import (
	"runtime"
	"strings"
)

func probe() Protections {
	abi := landlockABI()
	switch {
	case auditArch() == 0:
		return Protections{Reason: "Reins cannot confine programs on " + runtime.GOARCH}
	case abi == 0:
		return Protections{Reason: "the kernel lacks Landlock, which needs Linux 5.13 and landlock among its lsm= options"}
	}
	err := tryNamespaces()
	if err == nil {
		return Protections{Files: true, TCP: true, OtherNetwork: true, Processes: true, Isolated: true}
	}
	cause := "Reins is not allowed user namespaces here: " + strings.TrimSuffix(err.Error(), "; "+adviceOff)
	if abi < abiTruncate {
		return Protections{Reason: "the kernel is older than Linux 6.2, and " + cause}
	}
	return Protections{Files: true, TCP: abi >= abiTCP, OtherNetwork: true, Processes: abi >= abiScope, Reason: cause}
}

// checkMachine fails if this machine has no sandbox. It avoids the cost of Support if Landlock
// alone is enough.
func checkMachine() error {
	if auditArch() != 0 && landlockABI() >= abiTruncate {
		return nil
	}
	return Support().check()
}

// tryNamespaces performs a whole isolated start, because some systems allow creating a namespace
// and then refuse operations inside it.
func tryNamespaces() error {
	home, err := makeHome()
	if err != nil {
		return err
	}
	grants := []grant{{resolvedPath: resolve(home), Write: true}}
	p, err := startPlan(Command{}, plan{Dir: home, Home: home, Isolated: true, Grants: grants})
	if err != nil {
		return err
	}
	<-p.Done()
	return nil
}
