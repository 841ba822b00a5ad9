package snapshot

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// manyFiles makes a workspace with 25 files in each folder, and takes its first snapshot.
func manyFiles(b *testing.B, count int) *fixture {
	f := newFixture(b, Options{}, "")
	for i := range count {
		dir := filepath.Join(f.root.Path, fmt.Sprint(i/1000), fmt.Sprint(i/25))
		f.must(os.MkdirAll(dir, 0o755))
		f.must(os.WriteFile(filepath.Join(dir, fmt.Sprint(i, ".go")), fmt.Appendf(nil, "package p%d\n", i), 0o644))
	}
	time.Sleep(100 * time.Millisecond) // so that the files' timestamps can be trusted
	b.Log("the first snapshot took", timed(func() { f.start("first").Abandon() }))
	return f
}

func timed(do func()) time.Duration {
	start := time.Now()
	do()
	return time.Since(start)
}

// beside runs ours and a peer's program by turns, and reports the ratio of their times.
func (f *fixture) beside(b *testing.B, ours func(), peer ...string) {
	var ourTime, peerTime time.Duration
	for b.Loop() {
		ourTime += timed(ours)
		cmd := exec.Command(peer[0], peer[1:]...)
		cmd.Dir = f.root.Path
		peerTime += timed(func() { f.must(cmd.Run()) })
	}
	b.ReportMetric(float64(ourTime.Nanoseconds())/float64(b.N), "ns/op")
	b.ReportMetric(float64(ourTime)/float64(peerTime), "x-"+peer[0])
}

func BenchmarkStepIn1000UnchangedFiles(b *testing.B) {
	f := manyFiles(b, 1000)
	f.beside(b, func() {
		_, err := f.start("r").End(b.Context(), nil)
		f.must(err)
	}, "bash", "-c", "true")
}

func BenchmarkSnapshotOf50000FilesWithOneChanged(b *testing.B) {
	f := manyFiles(b, 50_000)
	// The repository is kept apart, so that both sides look at the same files.
	git := "--git-dir=" + b.TempDir()
	f.sh(fmt.Sprintf(`git %[1]s --work-tree=. init -q; sleep 1; git %[1]s -c core.bigFileThreshold=1 add .; `+
		`git %[1]s -c gc.auto=0 -c user.name=x -c user.email=x@example.com commit -qm x`, git))
	f.beside(b, func() {
		f.must(os.WriteFile(filepath.Join(f.root.Path, "0/0/0.go"), []byte(time.Now().String()), 0o644))
		f.start("r").Abandon()
	}, "git", git, "status")
}
