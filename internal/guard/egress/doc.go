// Package egress is the HTTP proxy that is a sandboxed process's only way to the network.
//
// Each process has a Client, whose key is its password for the proxy. The proxy asks the client's
// Policy about each destination before it resolves the name, so a refused name reaches no DNS server.
// It then dials only addresses that package address allows.
//
// A CONNECT is usually a tunnel, in which the proxy checks only that a TLS handshake names the host
// that was allowed. Where the Policy must see each request, or the client has secrets, the proxy ends
// the TLS itself, with a certificate from an authority whose key exists only in memory.
//
// A process knows a secret only by its placeholder. The proxy puts the value in its place in requests
// to the secret's hosts, takes the value out of their responses, and refuses a placeholder that is
// sent anywhere else.
package egress
