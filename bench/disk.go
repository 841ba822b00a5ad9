package main

import (
	"errors"
	"os"
	"path/filepath"
	"time"
)

// scratch makes a folder under parent, and returns its absolute path.
func scratch(parent string) (string, error) {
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
	page, n, began := make([]byte, 4096), 0.0, time.Now()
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
