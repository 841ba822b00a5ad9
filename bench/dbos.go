package main

import (
	"context"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// dbosPool is the size of DBOS's connection pool. Its default of 20 would make the submitters wait.
const dbosPool = 2 * sessions

// goInDBOSModule runs a go command in bench/dbos, which is a separate module.
func goInDBOSModule(ctx context.Context, args ...string) error {
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "reins").Output()
	if err != nil {
		return fmt.Errorf("find the source of Reins around the current folder: %w", err)
	}
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = filepath.Join(strings.TrimSpace(string(root)), "bench", "dbos")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("go %s in %s: %w\n%s", args[0], cmd.Dir, err, out)
	}
	return nil
}

// startDBOS builds and starts the program in bench/dbos, on a new database.
func (p *postgresBench) startDBOS(ctx context.Context) (*deployment, error) {
	s, err := p.newServer("DBOS", "")
	if err != nil {
		return nil, err
	}
	binary := filepath.Join(s.home, "dbos")
	if err := goInDBOSModule(ctx, "build", "-buildvcs=false", "-o", binary, "."); err != nil {
		return nil, err
	}
	d, err := p.newDeployment(ctx)
	if err != nil {
		return nil, err
	}
	s.command = func(ctx context.Context) *exec.Cmd {
		cmd := exec.CommandContext(ctx, binary, s.address.String())
		cmd.Dir = s.home
		cmd.Env = []string{"HOME=" + s.home, fmt.Sprintf("DBOS_SYSTEM_DATABASE_URL=%s&pool_max_conns=%d", d.databaseURL, dbosPool)}
		return cmd
	}
	d.run = func(ctx context.Context, width int, length time.Duration) (r roundResult, err error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("%s/load?submitters=%d&for=%dns", s.url(), width, length), nil)
		if err != nil {
			return r, err
		}
		answer, _, err := timeRequest(request)
		if err != nil {
			return r, err
		}
		_, err = fmt.Sscan(string(answer), &r.runs, &r.elapsed)
		return r, err
	}
	process, err := s.launch(ctx, func(ctx context.Context) error {
		_, err := d.run(ctx, 0, 0)
		return err
	})
	if err != nil {
		return nil, err
	}
	p.cleanups = append(p.cleanups, process.stop)
	d.pids = []int{process.group}
	return d, nil
}
