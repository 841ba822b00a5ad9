package sandbox

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Fields of /proc/<pid>/stat, counted from the one after the name.
const (
	statParent   = 1
	statGroup    = 2
	statFaults   = 7 // four counts of page faults, and then four times
	statThreads  = 17
	statStart    = 19
	statResident = 21
)

// adoptsOrphans says that a keeper without children has no descendants.
const adoptsOrphans = true

// selfPath returns a path to the running binary that works even after an upgrade has replaced its
// file.
func selfPath() string { return "/proc/self/exe" }

// adoptOrphans makes this process the parent of orphaned descendants, so that they stay in the
// tree.
func adoptOrphans() error {
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
}

// open opens a path beneath the /proc that shows the tree.
func (t tree) open(path string) (*os.File, error) {
	dir := unix.AT_FDCWD
	if t.proc != nil {
		dir = int(t.proc.Fd())
	} else {
		path = "/proc/" + path
	}
	fd, err := unix.Openat(dir, path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), path), nil
}

// list returns the names in a folder of /proc.
func (t tree) list(path string) []string {
	dir, err := t.open(path)
	if err != nil {
		return nil
	}
	defer func() { _ = dir.Close() }()
	names, _ := dir.Readdirnames(0)
	return names
}

// read returns one of a process's files, or "" if it cannot be read.
func (t tree) read(pid int, name string) string {
	file, err := t.open(strconv.Itoa(pid) + "/" + name)
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()
	text, _ := io.ReadAll(file)
	return string(text)
}

// processes lists every process that the tree's /proc shows.
func (t tree) processes() (all []processInfo) {
	for _, name := range t.list(".") {
		pid, err := strconv.Atoi(name)
		if err != nil {
			continue
		}
		fields := t.stat(pid)
		if fields == nil {
			continue
		}
		number := func(i int) int {
			n, _ := strconv.Atoi(fields[i])
			return n
		}
		p := processInfo{
			pid: pid, parent: number(statParent), group: number(statGroup), threads: number(statThreads),
			resident: int64(number(statResident)) * int64(os.Getpagesize()),
		}
		for i := range 8 { // the times alone would miss a child that ran for less than a tick
			p.activity += int64(number(statFaults + i))
		}
		all = append(all, p)
	}
	return all
}

// ownMemory returns a process's share of the memory that the kernel cannot drop: its anonymous
// memory, and the shared memory that it has mapped. It is slower to find than the resident size.
func (t tree) ownMemory(p processInfo) (anonymous, shared int64) {
	text := t.read(p.pid, "smaps_rollup")
	if text == "" {
		return p.resident, 0
	}
	return numberAfter(text, "Pss_Anon:") << 10, numberAfter(text, "Pss_Shmem:") << 10
}

// deletedFiles returns the files that a process holds open and that no folder lists.
func (t tree) deletedFiles(p processInfo) (files []fs.FileInfo) {
	dir, err := t.open(strconv.Itoa(p.pid) + "/fd")
	if err != nil {
		return nil
	}
	defer func() { _ = dir.Close() }()
	names, _ := dir.Readdirnames(0)
	for _, name := range names {
		info, err := os.Stat(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), name))
		if err == nil && info.Sys().(*syscall.Stat_t).Nlink == 0 {
			files = append(files, info)
		}
	}
	return files
}

// startTime returns a token for when a process started, or "" if there is no such process.
func startTime(pid int) string {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	fields := tree{}.stat(pid)
	if err != nil || fields == nil {
		return ""
	}
	return string(bytes.TrimSpace(boot)) + "/" + fields[statStart]
}

func (t tree) stat(pid int) []string {
	text := t.read(pid, "stat")
	// The command name is in parentheses, and may itself contain spaces and parentheses.
	fields := strings.Fields(text[strings.LastIndexByte(text, ')')+1:])
	if len(fields) <= statResident {
		return nil
	}
	return fields
}
