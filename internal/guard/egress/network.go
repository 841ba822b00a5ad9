package egress

import (
	"net/http"
	"sync"

	"reins/internal/guard/address"
)

// idleConnsPerHost suits a package manager, which makes many requests to one host at once.
const idleConnsPerHost = 64

// Network is how the proxy reaches the outside under one config.
type Network struct {
	Addresses address.Guard
	// ExtraRoots has the PEM of the root certificates that the config adds.
	ExtraRoots []byte

	transport func() *http.Transport
	// Registries asks this machine's package tools, once, where they download from.
	Registries func() Registries
}

// NewNetwork returns a Network that does no work until it is used.
func NewNetwork(addresses address.Guard, extraRoots []byte) *Network {
	return &Network{
		Addresses: addresses, ExtraRoots: extraRoots, Registries: sync.OnceValue(findRegistries),
		transport: sync.OnceValue(func() *http.Transport {
			t := addresses.Transport()
			t.MaxIdleConnsPerHost = idleConnsPerHost
			t.DisableCompression = true // the process chooses its own encodings
			return t
		}),
	}
}
