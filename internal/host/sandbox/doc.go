// Package sandbox starts confined child processes that never outlive Reins.
//
// # Three processes
//
// Start re-executes Reins as a keeper, and the keeper re-executes it as a
// launcher. The launcher confines itself and becomes the program. The keeper
// stays outside the confinement. It kills the program's whole tree and removes
// the private home when the program exits, and when its line to Reins closes,
// as it does however Reins ends.
//
// On Linux the tree is every descendant, whatever it does to detach. On macOS
// it is the program's process group and whatever still has a parent in the
// tree, so a daemon that leaves the group and is orphaned survives. If the
// keeper is killed too, the kernel ends an isolated tree; for any other, Reap
// ends as much as it can trace to the program.
//
// # Confinement
//
// Only Linux can confine. Elsewhere, and on a kernel without Landlock, a child
// starts only with Profile.Off, which leaves the keeper, the private home and
// the environment allowlist, and nothing else. There are three layers, and a
// failure to apply one is an error from Start.
//
// Landlock decides which files the child can open. It can write its workspace,
// its home and Profile.Write. It can also read Profile.Read, the system's
// folders, the toolchains on PATH and its own program. Hidden paths, the user's
// home folder and whatever in /etc is not for everyone are cut out of the last
// three. Landlock also keeps it from the memory, environment and descriptors
// of other processes. It has no capabilities and can gain none, so a child of
// root is bound by file modes like anyone else, and cannot write a workspace
// that belongs to another user.
//
// Namespaces isolate it, where the machine lets Reins make them. Only the
// granted paths exist, read-only unless writable, which covers what Landlock
// does not: Unix sockets, and a file's mode and times. It sees no other
// process. Without Profile.Network it has a loopback of its own and no other
// interface; the Connect and Listen ports are relayed to and from 127.0.0.1.
//
// Seccomp refuses what the other two leave open: the kernel's keyrings,
// io_uring, and each kind of socket that nothing governs.
//
// # Without namespaces
//
// A default Docker container has none, nor has an ordinary user on Ubuntu
// 24.04. Support says which case holds. Files then need Linux 6.2, and:
//
//   - The child can make no Unix socket but a connected pair, and without
//     Profile.Network no UDP socket.
//   - TCP is limited from Linux 6.7, and by port alone: a Connect port is open
//     on any host, and a child with Listen ports can be reached on any address
//     and on a port that the kernel picks. A child with no ports has no TCP on
//     any kernel. It cannot run loopback servers of its own.
//   - Signals to the user's other processes are refused from Linux 6.12.
//   - It can see which files and processes exist, and their command lines. It
//     can change the mode and times of any file that its user owns, and the
//     limits and priority of that user's processes, and use their System V
//     IPC. As root that is a great deal: run Reins as a user of its own.
//
// # Never enforced
//
// There is no limit on CPU, memory, disk or the number of processes, and no
// defence against a fault in the kernel. Profile.Network opens the host's
// loopback along with the rest. A Unix socket beneath a granted path is open to
// an isolated child. Paths are compared by name, so a hard link or bind mount
// that puts a hidden file beneath a granted path exposes it. What a child
// leaves in its workspace, such as a Git hook, is not confined when someone
// runs it outside.
package sandbox
