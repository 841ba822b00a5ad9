package storetest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"reins/internal/core/store"
	"reins/internal/testkit/expect"
)

// Pooled puts pgbouncer, in transaction mode, in front of a test's PostgreSQL database. Its pool is
// small and is used in rotation, so a client's transactions get different server connections.
// Without pgbouncer the test is skipped, or fails in CI.
func Pooled(t testing.TB, direct store.Options) store.Options {
	t.Helper()
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		program, err = exec.LookPath("/usr/sbin/pgbouncer")
	}
	if err != nil {
		skipOutsideCI(t, "install pgbouncer to run this")
	}
	listener := expect.Must(net.Listen("tcp", "127.0.0.1:0"))
	address := listener.Addr().(*net.TCPAddr)
	expect.OK(t, listener.Close())

	server := expect.Must(pgx.ParseConfig(direct.URL))
	target := fmt.Sprintf("host=%s port=%d dbname=%s user=%s", server.Host, server.Port, server.Database, server.User)
	if server.Password != "" {
		target += " password=" + server.Password
	}
	config := filepath.Join(t.TempDir(), "pgbouncer.ini")
	expect.OK(t, os.WriteFile(config, fmt.Appendf(nil, `[databases]
pooled = %s connect_query='SET search_path = %s'
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 6
server_round_robin = 1
`, target, server.RuntimeParams["search_path"], address.Port), 0o600))

	cmd := exec.Command(program, "--quiet", config)
	if os.Geteuid() == 0 { // it refuses to run as root
		cmd.Args = append(cmd.Args, "--user=nobody")
	}
	expect.OK(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		conn, err := net.Dial("tcp", address.String())
		if err == nil {
			expect.OK(t, conn.Close())
			return store.Options{URL: fmt.Sprintf("postgres://%s@%s/pooled?sslmode=disable", server.User, address)}
		}
		if time.Since(began) > time.Minute {
			t.Fatalf("pgbouncer did not start: %v", err)
		}
	}
}
