package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"time"
)

// footprint is a process's resource use: its resident, private (RssAnon) and peak memory in MiB,
// and how often its threads have slept and woken. A value that the system does not report is NaN.
type footprint struct{ rss, anon, peak, wakeups float64 }

const settleTime = 10 * time.Second

// settledFootprint waits for settleTime, and then reads the process's footprint.
func (p *process) settledFootprint(ctx context.Context) (footprint, error) {
	if err := sleep(ctx, settleTime); err != nil {
		return footprint{}, err
	}
	return readFootprint(p.group)
}

func describeMachine(dir string) (string, error) {
	rate, err := fsyncRate(dir)
	text := fmt.Sprintf("%s/%s, %d cores, %s, and a disk that does %s fsyncs a second.\n",
		runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version(), formatNumber(rate))
	if isTmpfs(dir) {
		text += "The data was in memory, where fsync is free, so these figures flatter Reins: name a real disk with -dir.\n"
	}
	return text + platformNote, err
}

// makeTempDir makes a folder under parent, and returns its absolute path.
func makeTempDir(parent string) (string, error) {
	parent, err := filepath.Abs(parent)
	if err != nil {
		return "", err
	}
	return os.MkdirTemp(parent, "reins-bench-")
}

// fsyncRate is how many times a second a page can be appended to a file and
// made durable. On macOS, Sync is the full flush that Reins uses too.
func fsyncRate(dir string) (_ float64, err error) {
	f, err := os.Create(filepath.Join(dir, "fsync"))
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	page := make([]byte, 4096)
	n := 0.0
	began := time.Now()
	for ; n < 5000 && time.Since(began) < time.Second; n++ {
		if _, err := f.Write(page); err != nil {
			return 0, err
		}
		if err := f.Sync(); err != nil {
			return 0, err
		}
	}
	return n / time.Since(began).Seconds(), nil
}
