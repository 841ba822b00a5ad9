package config_test

import (
	"os"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"reins/internal/app/config"
	"reins/internal/testkit/expect"
)

func TestAWorkingDirectoryThatCannotBeReadHasNoConfig(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	expect.OK(t, os.Chmod(dir, 0))
	t.Cleanup(func() { _ = os.Chmod(dir, 0o700) })
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_ = unix.Setfsuid(65534) // root could read it
	defer func() { _ = unix.Setfsuid(os.Getuid()) }()
	c, err := config.Load(config.Source{DataDir: "/nonexistent", Env: func(string) (string, bool) { return "", false }})
	expect.OK(t, err)
	expect.Equal(t, "the config file", c.File, "")
}
