package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"syscall"
	"time"

	"reins/internal/base/wake"
)

// lockTimeout limits the wait for a file lock, which any program could be holding.
const lockTimeout = 30 * time.Second

// Append passes a file's content to build, and appends what build returns. It creates the file and
// its folders if needed. A file lock serialises appends, even across processes.
func (w Workspace) Append(ctx context.Context, p Path, build func(content []byte) ([]byte, error)) error {
	return w.withRoot(p, func(root *os.Root) error {
		if err := root.MkdirAll(path.Dir(string(p)), 0o755); err != nil {
			return err
		}
		f, err := root.OpenFile(string(p), os.O_RDWR|os.O_APPEND|os.O_CREATE|syscall.O_NONBLOCK, 0o644)
		if err != nil {
			return err
		}
		defer func() { _ = f.Close() }()
		if err := lock(ctx, f); err != nil {
			return fmt.Errorf("%s: %w", p, err)
		}
		content, err := readAll(f, p)
		if err != nil {
			return err
		}
		data, err := build(content)
		if err != nil {
			return err
		} else if len(content)+len(data) > MaxFileBytes {
			return fmt.Errorf("%s would be over the limit of %d MiB", p, MaxFileBytes>>20)
		}
		if _, err := f.Write(data); err != nil {
			return errors.Join(err, f.Truncate(int64(len(content))))
		}
		return f.Sync()
	})
}

// lock takes an exclusive lock that lasts until f is closed. On a file system without locks it
// succeeds, and only O_APPEND protects the write.
func lock(ctx context.Context, f *os.File) error {
	ctx, cancel := context.WithTimeoutCause(ctx, lockTimeout, errors.New("another program keeps it locked"))
	defer cancel()
	for errors.Is(syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		if err := wake.Sleep(ctx, 5*time.Millisecond, nil); err != nil {
			return err
		}
	}
	return nil
}
