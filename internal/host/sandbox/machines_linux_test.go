package sandbox_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"

	"reins/internal/host/sandbox"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/machine"
)

func TestSupportOnEachMachine(t *testing.T) {
	skipUnless(t, sandbox.Support().Isolated, sandbox.Support().String())
	for _, m := range machine.All() {
		t.Run(m.String(), func(t *testing.T) {
			argv := helperCommand("support")
			cmd := exec.Command(argv[0], argv[1:]...)
			m.Apply(t, cmd)
			out, err := cmd.Output()
			expect.OK(t, err)
			var got sandbox.Protections
			expect.OK(t, json.Unmarshal(out, &got))
			want := sandbox.Protections{Files: true, Paths: true, Egress: true, TCP: true, OtherNetwork: true, Processes: true, Isolated: true}
			if m.NoUserNamespaces {
				want = sandbox.Protections{Files: true, Egress: true, TCP: true, OtherNetwork: true, Processes: sandbox.ScopesSignals(), Reason: got.Reason}
				if !strings.Contains(got.Reason, "cannot use user namespaces") {
					t.Errorf("the reason is %q", got.Reason)
				}
			}
			expect.Same(t, got, want)
		})
	}
}

// TestAsAnOrdinaryUser repeats the tests in which root's rights could hide a fault.
func TestAsAnOrdinaryUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("the other tests already run as one")
	}
	const tests = "Home|Tmp|Leaves|Masked|ReadOnly|TheWayTo|NoNamespace|Limit|DiskIsFull|ConnectPorts|Spare"
	cmd := exec.Command(helperCommand("")[0], "-test.run", tests)
	cmd.Dir = t.TempDir()
	cmd.Env = []string{"PATH=/usr/bin:/bin", "HOME=" + cmd.Dir, "CI=" + os.Getenv("CI")}
	machine.Machine{OrdinaryUser: true}.Apply(t, cmd, cmd.Dir)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v:\n%s", err, out)
	}
}

func TestPathRulesAreRefusedWithoutNamespaces(t *testing.T) {
	argv := helperCommand("mask", writeFile(t, t.TempDir(), ".env", "secret"))
	cmd := exec.Command(argv[0], argv[1:]...)
	machine.Machine{NoUserNamespaces: true}.Apply(t, cmd)
	if out, err := cmd.Output(); err == nil || !strings.Contains(string(out), "cannot enforce path rules") {
		t.Errorf("%v: %s", err, out)
	}
}
