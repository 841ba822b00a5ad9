package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"reins/client"
	"reins/internal/app/datadir"
	"reins/internal/core/store"
	"reins/internal/host/sandbox"
)

const lowSpace = 500 << 20

// Folder checks the data folder.
func Folder(dir datadir.Dir) Check {
	return Check{Name: "data", Run: func(_ context.Context, n *Recorder) {
		nearest, err := nearestWritable(string(dir))
		if err != nil {
			n.faultf("%v: mend that, run Reins as the folder's owner, or choose another with --data-dir", err)
			return
		}
		for _, name := range []string{datadir.Database, datadir.Token, datadir.SecretKey, datadir.EnvFile} {
			path := dir.Path(name)
			need := uint32(unix.R_OK)
			if name == datadir.Database {
				need |= unix.W_OK
			}
			if info, err := os.Stat(path); err != nil {
				continue
			} else if err := unix.Access(path, need); err != nil {
				n.faultf("%s: %v: give it to the user that runs Reins, with chown", path, err)
			} else if info.Mode().Perm()&0o077 != 0 {
				n.warnf("%s is not private to its owner: run `chmod 600 %[1]s`", path)
			}
		}
		var disk unix.Statfs_t
		if err := unix.Statfs(nearest, &disk); err != nil {
			n.warnf("the free space in %s is not known: %v", nearest, err)
		} else if free := int64(disk.Bavail) * int64(disk.Bsize); free < lowSpace { //nolint:unconvert // the types differ by system
			n.warnf("%s has only %s free, and a full disk refuses runs: free some, or lower retention.runs", dir, formatBytes(free))
		} else if nearest != string(dir) {
			n.okf("%s will be made at the first start; %s free", dir, formatBytes(free))
		} else {
			n.okf("%s; %s free", dir, formatBytes(free))
		}
	}}
}

// nearestWritable returns a folder that this user can write in, or else the nearest one
// above it, in which it can be made.
func nearestWritable(dir string) (nearest string, err error) {
	info, err := os.Stat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist) && filepath.Dir(dir) != dir:
		return nearestWritable(filepath.Dir(dir))
	case err != nil:
		return "", err
	case !info.IsDir():
		return "", fmt.Errorf("%s is not a folder", dir)
	}
	if err := unix.Access(dir, unix.W_OK|unix.X_OK); err != nil {
		return "", fmt.Errorf("cannot write in %s: %w", dir, err)
	}
	return dir, nil
}

func formatBytes(bytes int64) string {
	if bytes >= 1<<30 {
		return fmt.Sprintf("%.1f GiB", float64(bytes)/(1<<30))
	}
	return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20))
}

// Database judges what store.Inspect returned.
func Database(opts store.Options, info store.Inspection, err error) Check {
	return Check{Name: "database", Run: func(_ context.Context, n *Recorder) {
		_, statErr := os.Stat(opts.File)
		leftBehind := opts.URL != "" && statErr == nil
		switch unused := errors.Is(err, store.ErrUnused); {
		case unused && leftBehind:
			n.warnf("PostgreSQL is empty, and the data is in %s: run `reins database move` before the gateway starts", opts.File)
		case unused:
			n.okf("it is empty, and will be set up at the first start")
		case errors.Is(err, store.ErrNewer):
			n.faultIf(err)
		case err != nil && opts.URL != "":
			n.faultf("%v: check the server, and the config's database URL", err)
		case err != nil:
			n.faultf("%v: if it is damaged, move %s* away and run `reins restore` on a backup", err, datadir.Database)
		case leftBehind:
			n.warnf("%s is not used, since the config names PostgreSQL: move it away if you no longer need it", opts.File)
		}
		if info.NoAutovacuum {
			n.warnf("the server's autovacuum is off, so the space of deleted runs is never reused: turn it on")
		}
		if info.Old {
			n.warnf("the next start will update its format, which an older Reins then refuses: run `reins backup` first")
		}
		n.okf("%s; %s", info.Name, formatBytes(info.Bytes))
	}}
}

// Gateway checks the one that c reaches, or with no c, that one could listen.
func Gateway(c *client.Client, listen, version string) Check {
	return Check{Name: "gateway", Run: func(ctx context.Context, n *Recorder) {
		if c == nil {
			if l, err := net.Listen("tcp", listen); err != nil {
				n.faultf("%v: if Clawdbot, OpenClaw or another Reins has that port, stop it, or set listen to another", err)
			} else {
				_ = l.Close()
			}
			n.okf("not running; `reins serve` will listen on %s", listen)
			return
		}
		info, err := c.Info(ctx)
		if apiErr, ok := errors.AsType[*client.Error](err); ok && apiErr.Status == http.StatusUnauthorized {
			n.faultf("the one at %s refuses this token: restart it if the token has changed, or correct REINS_TOKEN", c.URL)
		} else if err != nil {
			n.faultf("%v: read its log, and restart it", err)
		} else if info.Version != version {
			n.warnf("the one at %s is version %s, and this command %s: restart it", c.URL, info.Version, version)
		}
		n.okf("running at %s", c.URL)
	}}
}

// Sandbox checks what this machine enforces. confined says that some agent relies on it.
func Sandbox(inUse bool) Check {
	return Check{Name: "sandbox", Run: func(_ context.Context, n *Recorder) {
		switch p := sandbox.Support(); {
		case !inUse:
			n.okf("no agent uses it; %s", p)
		case !p.Files:
			n.warnf("%s. Agents can run no command or program: mend that, or give them `sandbox: off`", p)
		case !p.Isolated:
			n.warnf("%s. For the whole of it, let Reins use user namespaces", p)
		default:
			n.okf("%s", p)
		}
	}}
}
