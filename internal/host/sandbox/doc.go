// Package sandbox starts confined child processes that never outlive Reins.
//
// # Three processes
//
// Start re-executes Reins as a keeper, and the keeper re-executes Reins as a launcher. The launcher
// confines itself and then execs the program. The keeper stays unconfined. It kills the program's
// whole process tree and removes its temporary home when the program exits, or when the control
// socket to Reins closes. That socket closes however Reins ends, even on SIGKILL.
//
// On Linux the tree is every descendant, even one that daemonizes. On macOS it is the program's
// process group and every process whose parent is still in the tree, so a daemon that leaves the
// group and is orphaned survives. If the keeper is killed too, the kernel ends a tree that is in a
// PID namespace. For any other tree, Reap kills the processes that it can trace to the program.
//
// # Confinement
//
// Only Linux can confine a child. On other systems, and on a kernel without Landlock, a child
// starts only with Profile.Off. It then has only the keeper, the temporary home and the environment
// allowlist. Confinement has three layers, and Start fails if it cannot apply one of them.
//
// Landlock decides which files the child can open. The child can write its workspace, its home and
// Profile.Write. It can also read Profile.Read, the system folders, the toolchains on PATH and its
// own program. The last three exclude hidden paths, the user's home folder and the files in /etc
// that are not world-readable. Landlock also denies access to the memory, environment and
// descriptors of other processes. The child has no capabilities and can gain none. File modes
// therefore bind even a child of root, which cannot write a workspace that belongs to another user.
//
// Namespaces isolate the child, if the machine lets Reins create them. Only the granted paths
// exist, and those that are not writable are mounted read-only. This covers what Landlock does not:
// Unix sockets, and a file's mode and times. The child sees no other process. Without
// Profile.Network its only interface is a private loopback, and the Connect and Listen ports are
// relayed to and from the host's 127.0.0.1.
//
// Seccomp refuses what the other two layers leave open: the kernel's keyrings, io_uring, and each
// kind of socket that neither of them restricts.
//
// # Without namespaces
//
// A default Docker container cannot create namespaces, nor can an ordinary user on Ubuntu 24.04.
// Support reports which case applies. Without namespaces, the sandbox needs Linux 6.2, and differs
// in these ways:
//
//   - The child can create no Unix socket except a connected pair. Without
//     Profile.Network it can create no UDP socket.
//   - TCP is restricted from Linux 6.7, and only by port. The child can reach a
//     Connect port on any host. A child with Listen ports can listen on any address,
//     and also on a port that the kernel picks. A child with no ports has no TCP on
//     any kernel, so it cannot run loopback servers of its own.
//   - Signals to the user's other processes are refused from Linux 6.12.
//   - The child can see which files and processes exist, and their command lines. It
//     can change the mode and times of any file that its user owns, change the limits
//     and priority of that user's processes, and use their System V IPC. Under root
//     that covers the whole machine, so run Reins as a dedicated user.
//
// # Never enforced
//
// There is no limit on CPU, memory, disk or the number of processes, and no defence against a
// kernel bug. Profile.Network also opens the host's loopback. An isolated child can connect to a
// Unix socket beneath a granted path. Paths are compared by name, so a hard link or bind mount that
// puts a hidden file beneath a granted path exposes that file. Code that a child leaves in its
// workspace, such as a git hook, is not confined when someone runs it outside the sandbox.
package sandbox
