package importer

import (
	"path/filepath"
	"slices"
)

// profile is an auth profile: a provider's credential that the source stores outside its config.
type profile struct {
	id, provider string
	key          *node // nil unless the credential is an API key
	used         bool
}

// readProfiles reads the auth profiles, the default agent's first.
func (f *Folder) readProfiles() {
	var stores []*node
	addRows := func(rows [][]string) {
		for _, row := range rows {
			if n, err := parseTree("the auth profiles", []byte(row[0])); err != nil {
				f.addNote("left out: %v", err)
			} else {
				stores = append(stores, n)
			}
		}
	}
	addAgent := func(id string) {
		stores = append(stores, f.readOptional(filepath.Join(f.path("agents"), id, "agent", "auth-profiles.json")))
		addRows(f.queryRows(agentDatabase(id), "auth_profile_store", `SELECT store_json FROM auth_profile_store`))
	}
	addAgent(f.defaultAgent)
	addRows(f.queryRows(stateDatabase, "config_machine_state", `SELECT value_json FROM config_machine_state WHERE state_key = 'authProfiles.store'`))
	for _, id := range f.agentFolders() {
		if id != f.defaultAgent {
			addAgent(id)
		}
	}
	for _, store := range stores {
		for id, n := range store.at("profiles").members() {
			p := &profile{id: id, provider: n.at("provider").text()}
			if n.at("type").text() == "api_key" {
				p.key = n.at("keyRef", "key")
			}
			if !slices.ContainsFunc(f.profiles, func(other *profile) bool { return other.id == id }) {
				f.profiles = append(f.profiles, p)
			}
		}
	}
	f.config.at("auth.profiles").markRead()
}

// profileKey returns the setting for a provider's first API key, or "". If auth.order lists
// profiles for the provider, only those count, in that order.
func (f *Folder) profileKey(provider, defaultVariable string) string {
	order := f.config.at("auth.order").key(provider).texts()
	var best *profile
	for _, p := range f.profiles {
		rank := slices.Index(order, p.id)
		usable := p.provider == provider && p.key != nil && (order == nil || rank >= 0)
		if usable && (best == nil || rank < slices.Index(order, best.id)) {
			best = p
		}
	}
	if best == nil {
		return ""
	}
	best.used = true
	key := f.mapSecret(best.key, defaultVariable)
	if key != "" && !reference.MatchString(key) {
		return f.storeSecret(defaultVariable, key)
	}
	return key
}

func (f *Folder) reportUnusedProfiles() {
	for _, p := range f.profiles {
		if p.key == nil {
			f.addNote("auth profile %.80q is left out: Reins takes API keys, not sign-ins or subscription tokens", p.id)
		} else if !p.used {
			f.addNote("auth profile %.80q is left out: no model uses it, and a provider has one key", p.id)
		}
	}
}
