package sandbox

// StartAs is Start with the use of namespaces chosen by the test.
var StartAs = start

// KeeperPID is the keeper's pid.
func (p *Process) KeeperPID() int { return p.keeper.Process.Pid }
