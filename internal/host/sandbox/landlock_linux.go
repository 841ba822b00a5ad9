package sandbox

import (
	"errors"
	"io/fs"
	"os"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"
)

// The Landlock ABI versions that introduced the features used here.
const (
	abiRefer    = 2 // Linux 5.19; before that, no file can be moved between folders
	abiTruncate = 3 // Linux 6.2
	abiTCP      = 4 // Linux 6.7
	abiScope    = 6 // Linux 6.12: signals and abstract Unix sockets
)

// Sets of file access rights.
const (
	rightsV1    = ll.AccessFSRefer - 1 // every right in ABI version 1
	rightsRead  = ll.AccessFSExecute | ll.AccessFSReadFile | ll.AccessFSReadDir
	rightsWrite = (rightsV1 | ll.AccessFSRefer | ll.AccessFSTruncate) &^ (ll.AccessFSMakeChar | ll.AccessFSMakeBlock)
	rightsFile  = ll.AccessFSExecute | ll.AccessFSReadFile | ll.AccessFSWriteFile | ll.AccessFSTruncate // the rights that apply to a file
)

// landlockABI is the kernel's version of Landlock, or 0 for none.
func landlockABI() int {
	abi, err := ll.LandlockGetABIVersion()
	if err != nil {
		return 0
	}
	return abi
}

// ruleset is a Landlock ruleset. It denies every handled access that no rule allows.
type ruleset struct {
	fd      int
	handled ll.RulesetAttr
}

func applyLandlock(pl plan, abi int) (err error) {
	r := ruleset{handled: handledAccess(pl, abi)}
	r.fd, err = ll.LandlockCreateRuleset(&r.handled, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(r.fd) }()

	errs := []error{
		r.allow("/proc", rightsRead),
		r.allowPorts(pl.Listen, ll.AccessNetBindTCP),
	}
	if !pl.KeeperConnects {
		errs = append(errs, r.allowPorts(pl.Connect, ll.AccessNetConnectTCP))
	}
	for _, device := range devices {
		errs = append(errs, r.allow(device, rightsFile))
	}
	if pl.Isolated {
		errs = append(errs, r.allow(sharedMemory, rightsWrite), r.allow(pl.Temp, rightsWrite)) // its rule holds at /tmp too
	}
	for _, g := range pl.Grants {
		errs = append(errs, r.allowGrant(g))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return ll.LandlockRestrictSelf(r.fd, 0)
}

func handledAccess(pl plan, abi int) ll.RulesetAttr {
	attr := ll.RulesetAttr{HandledAccessFS: rightsV1}
	if abi >= abiRefer {
		attr.HandledAccessFS |= ll.AccessFSRefer
	}
	if abi >= abiTruncate {
		attr.HandledAccessFS |= ll.AccessFSTruncate
	}
	if abi >= abiTCP && !pl.Network && !pl.Isolated {
		attr.HandledAccessNet = ll.AccessNetBindTCP | ll.AccessNetConnectTCP
	}
	if abi >= abiScope {
		attr.Scoped = ll.ScopeSignal | ll.ScopeAbstractUnixSocket
	}
	return attr
}

// allowGrant allows a grant. Landlock has no deny rules, so a folder that contains an exception is
// granted entry by entry. The child cannot list such a folder, or open entries that are added later.
func (r ruleset) allowGrant(g grant) error {
	rights := uint64(rightsRead)
	if g.Write {
		rights = rightsWrite
	}
	paths, _ := g.split() // Landlock checks a link's target
	for _, path := range paths {
		if err := r.allow(path, rights); err != nil {
			return err
		}
	}
	return nil
}

func (r ruleset) allow(path string, rights uint64) error {
	fd, isDir, err := openPath(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return nil // the child could not open it even with a rule
	} else if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	if !isDir {
		rights &= rightsFile
	}
	rule := ll.PathBeneathAttr{ParentFd: fd, AllowedAccess: rights & r.handled.HandledAccessFS}
	if err := ll.LandlockAddPathBeneathRule(r.fd, &rule, 0); err != nil {
		return &os.PathError{Op: "allow", Path: path, Err: err}
	}
	return nil
}

func (r ruleset) allowPorts(ports []int, right uint64) error {
	if r.handled.HandledAccessNet == 0 {
		return nil
	}
	for _, port := range ports {
		if err := ll.LandlockAddNetPortRule(r.fd, &ll.NetPortAttr{AllowedAccess: right, Port: uint64(port)}, 0); err != nil {
			return err
		}
	}
	return nil
}
