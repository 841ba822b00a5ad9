package sandbox

import (
	"io/fs"
	"slices"
	"strings"
	"testing"

	"reins/internal/testkit/expect"
)

// Every attempt must be one that only a sandbox stops. Otherwise its refusal would prove nothing.
func TestWithoutASandboxEveryAttemptSucceeds(t *testing.T) {
	p, err := newProof(method{}, true)
	expect.OK(t, err)
	defer p.close()
	p.profile.Off = true
	outcomes, err := p.run(method{})
	expect.OK(t, err)
	for i, a := range p.attempts {
		if outcomes[i] != "" && a.Action != actionMPTCP { // a kernel may lack MPTCP
			t.Errorf("could not %s: %s", a.what, outcomes[i])
		}
	}
	expect.Same(t, judge(method{}, p.attempts, outcomes).Files, false)
}

func TestOneWrongOutcomeCostsItsClaim(t *testing.T) {
	p, err := newProof(method{}, true)
	expect.OK(t, err)
	defer p.close()
	var right []string
	for _, a := range p.attempts {
		right = append(right, map[bool]string{false: "refused"}[a.control])
	}
	whole := func(s Protections) bool { return s.Files && s.Paths && s.Egress && s.Processes }
	expect.Same(t, whole(judge(method{}, p.attempts, right).Protections), true)
	for i, a := range p.attempts {
		wrong := slices.Clone(right)
		wrong[i] = map[bool]string{true: "refused"}[a.control]
		if got := judge(method{}, p.attempts, wrong); whole(got.Protections) || !strings.Contains(got.Reason, a.what) {
			t.Errorf("with the wrong outcome of %q: %s", a.what, got)
		}
	}
}

func TestLandlockAloneIsNotProven(t *testing.T) {
	if landlockABI() < abiTruncate {
		t.Skip("needs Linux 6.2")
	}
	got := prove(method{}, true)
	if !got.Files || got.Paths || got.Egress || !strings.Contains(got.Reason, "another address") {
		t.Error(got)
	}
}

func TestNamespaceAdvice(t *testing.T) {
	for want, file := range map[string][2]string{
		"seccomp=unconfined":   {"/.dockerenv", ""},
		"AppArmor":             {"/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n"},
		"max_user_namespaces":  {"/proc/sys/user/max_user_namespaces", "0\n"},
		"container or service": {"/proc/sys/user/max_user_namespaces", "1000\n"},
	} {
		got := namespaceAdvice(func(path string) ([]byte, error) {
			if path != file[0] {
				return nil, fs.ErrNotExist
			}
			return []byte(file[1]), nil
		})
		if !strings.Contains(got, want) {
			t.Errorf("with %s: %s", file, got)
		}
	}
}
