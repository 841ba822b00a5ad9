package sandbox

import (
	"errors"
	"fmt"
	"slices"
)

// Profile lists the files and the network that a child may use.
type Profile struct {
	Off       bool     // no confinement; the keeper and the environment allowlist still apply
	Workspace string   // the child's directory; readable and writable; created if missing
	Read      []string // further readable paths; a missing one is skipped
	Write     []string // further writable paths; a missing one is created as a folder
	Network   bool     // allows all network access
	Connect   []int    // without Network: TCP ports of the host's 127.0.0.1 that the child may connect to
	Listen    []int    // without Network: TCP ports of 127.0.0.1 on which the child may serve the host
	Hidden    []string // never readable or writable, except for a workspace inside one
}

// Check refuses a profile that would expose a hidden path. Unless the profile is Off, Check also
// fails if this machine cannot enforce it. The paths need not exist yet.
func (p Profile) Check() error {
	if p.Workspace == "" {
		return errors.New("the sandbox has no workspace: set the agent's workspace")
	}
	for _, port := range slices.Concat(p.Connect, p.Listen) {
		if port < 1 || port > 65535 {
			return fmt.Errorf("the sandbox cannot open port %d: choose one from 1 to 65535", port)
		}
	}
	if err := p.checkPaths(); err != nil || p.Off {
		return err
	}
	return checkMachine()
}

func (p Profile) checkPaths() error {
	workspace := resolve(p.Workspace)
	hidden := resolveAll(p.Hidden)
	writable := p.writable()
	for _, r := range slices.Concat(writable, resolveAll(p.Read)) {
		for _, h := range hidden {
			if isWithin(h.Path, r.Path) {
				return fmt.Errorf("%s contains %s, which agents must not reach: give the agent a narrower folder, or move that out of it", r.name, h.name)
			}
			if isWithin(r.Path, h.Path) && !isWithin(r.Path, workspace.Path) {
				return fmt.Errorf("%s is inside %s, which agents must not reach: move it elsewhere", r.name, h.name)
			}
		}
		if link, ok := r.linkIn(writable); ok && !r.isInAny(writable) {
			return fmt.Errorf("%s leads through the link %s, which the agent could change: name its target instead", r.name, link)
		}
	}
	for _, h := range hidden {
		if link, ok := h.linkIn(writable); ok {
			return fmt.Errorf("%s leads through the link %s, which the agent could change: name its target instead", h.name, link)
		}
	}
	return nil
}

func (p Profile) writable() []resolvedPath {
	return resolveAll(append([]string{p.Workspace}, p.Write...))
}
