package crash

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
)

var errNoPostgres = errors.New("PostgreSQL's initdb is neither on PATH nor in /usr/lib/postgresql/*/bin: install the server")

// postgresServer is a private PostgreSQL server. It listens only on a Unix socket in its data
// folder. It runs as a direct child, not through pg_ctl, so that it is reaped when killed.
type postgresServer struct {
	bin, dir string
	owner    *syscall.Credential
	*process
}

func postgresBin() (string, error) {
	initdb, err := exec.LookPath("initdb")
	if err != nil {
		found, _ := filepath.Glob("/usr/lib/postgresql/[1-9][0-9]/bin/initdb")
		if len(found) == 0 {
			return "", errNoPostgres
		}
		initdb = found[len(found)-1]
	}
	initdb, err = filepath.EvalSymlinks(initdb)
	return filepath.Dir(initdb), err
}

func newPostgresServer(ctx context.Context, dir string) (_ *postgresServer, err error) {
	s := &postgresServer{dir: dir}
	s.bin, err = postgresBin()
	if err != nil {
		return nil, err
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	if os.Geteuid() == 0 { // PostgreSQL refuses to run as root
		nobody, err := user.Lookup("nobody")
		if err != nil {
			return nil, err
		}
		uid, _ := strconv.Atoi(nobody.Uid)
		gid, _ := strconv.Atoi(nobody.Gid)
		s.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
		if err := errors.Join(os.Chown(dir, uid, gid), os.Chmod(filepath.Dir(dir), 0o711)); err != nil {
			return nil, err
		}
	}
	initdb := exec.CommandContext(ctx, filepath.Join(s.bin, "initdb"),
		"-D", dir, "-U", "reins", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
	initdb.Dir = "/"
	initdb.SysProcAttr = &syscall.SysProcAttr{Credential: s.owner}
	if out, err := initdb.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("initdb: %w\n%s", err, out)
	}
	return s, nil
}

func (s *postgresServer) url() string {
	return "postgres://reins@/postgres?port=5432&host=" + url.QueryEscape(s.dir)
}

// start returns once the server accepts connections. PostgreSQL refuses to start while a killed
// server's processes are still exiting, so start retries.
func (s *postgresServer) start(ctx context.Context) error {
	var failure error
	err := waitForZero(ctx, 50*time.Millisecond, func() int {
		if s.process == nil || s.hasExited() {
			cmd := exec.Command(filepath.Join(s.bin, "postgres"),
				"-D", s.dir, "-k", s.dir, "-p", "5432", "-c", "listen_addresses=", "-c", "max_connections=200")
			cmd.Dir = "/"
			s.process, failure = spawn(cmd, s.owner, s.dir+".log")
			if failure != nil {
				return 0
			}
		}
		conn, err := pgx.Connect(ctx, s.url())
		if err != nil {
			return 1
		}
		_ = conn.Close(ctx)
		return 0
	})
	err = errors.Join(err, failure)
	if err != nil {
		return fmt.Errorf("start PostgreSQL: %w\n%s", err, logTail(s.dir+".log"))
	}
	return nil
}

// freeze sends SIGSTOP to every process of the server, and returns a function that signals them
// all. They share no process group, so freeze reads their ids from pg_stat_activity. It stops the
// parent first: a stopped parent reaps no children, so none of the ids can be reused by an
// unrelated process.
func (s *postgresServer) freeze(ctx context.Context) (signalAll func(syscall.Signal), err error) {
	ctx, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()
	conn, err := pgx.Connect(ctx, s.url())
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close(ctx) }()
	s.signal(syscall.SIGSTOP)
	rows, _ := conn.Query(ctx, `SELECT pid FROM pg_stat_activity WHERE pid > 0`) // its error comes with the rows
	children, err := pgx.CollectRows(rows, pgx.RowTo[int])
	if err != nil {
		s.signal(syscall.SIGCONT)
		return nil, err
	}
	signalAll = func(sig syscall.Signal) {
		for _, pid := range children {
			_ = syscall.Kill(pid, sig)
		}
		s.signal(sig)
	}
	signalAll(syscall.SIGSTOP)
	return signalAll, nil
}

// kill kills all of the server's processes at the same moment.
func (s *postgresServer) kill(ctx context.Context) error {
	signalAll, err := s.freeze(ctx)
	if err == nil {
		signalAll(syscall.SIGKILL)
		<-s.exited
	}
	return err
}
