package sandbox

import "syscall"

// processInfo is a process's pid, parent pid and process group.
type processInfo struct{ pid, parent, group int }

// signalTree signals, once each, the members of a process group, their
// descendants, and the descendants of root.
func signalTree(root, group int, sig syscall.Signal) {
	children := map[int][]processInfo{}
	queue := []processInfo{{pid: root, group: group}}
	for _, p := range processes() {
		if p.group == group {
			queue = append(queue, p)
		} else {
			children[p.parent] = append(children[p.parent], p)
		}
	}
	_ = syscall.Kill(-group, sig)
	for i := 0; i < len(queue); i++ {
		p := queue[i]
		if p.group != group {
			_ = syscall.Kill(p.pid, sig)
		}
		queue = append(queue, children[p.pid]...)
		delete(children, p.pid)
	}
}
