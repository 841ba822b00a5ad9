// Package interop tests the built binary with other people's unmodified clients.
// The tests are skipped unless the clients have been installed:
//
//	interop/install DIR
//	REINS_PEERS=DIR go test ./interop
//
// They need Linux, for they run in a network namespace that has only loopback.
package interop
