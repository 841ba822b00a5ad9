package sandbox

import (
	"os"
	"syscall"
)

// processInfo describes a process.
type processInfo struct {
	pid, parent, group int
	threads            int
	resident           int64 // bytes in memory, with those that it shares
	activity           int64 // changes when it, or a child that it reaps, has run
}

// tree is a process group, the descendants of its members, and the descendants of root.
type tree struct {
	root, group int
	proc        *os.File // the /proc of the tree's PID namespace, if it has one
}

// members lists the tree's processes, without root unless it is in the group.
func (t tree) members() (members []processInfo) {
	children := map[int][]processInfo{}
	for _, p := range t.processes() {
		if p.group == t.group {
			members = append(members, p)
		} else {
			children[p.parent] = append(children[p.parent], p)
		}
	}
	members = append(members, children[t.root]...)
	delete(children, t.root)
	for i := 0; i < len(members); i++ {
		pid := members[i].pid
		members = append(members, children[pid]...)
		delete(children, pid)
	}
	return members
}

// signalTree signals, once each, the members of a process group, their
// descendants, and the descendants of root.
func signalTree(root, group int, sig syscall.Signal) {
	members := tree{root: root, group: group}.members()
	_ = syscall.Kill(-group, sig)
	for _, p := range members {
		if p.group != group {
			_ = syscall.Kill(p.pid, sig)
		}
	}
}
