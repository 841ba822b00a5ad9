// Package testkit groups what the tests of several packages share: assertions (expect), values for
// property tests (extreme), and a driver for the built binary (reinstest). A fake of one service
// lives beside the code that it stands in for, as modeltest does.
//
// Only tests and benchmarks may import these packages.
package testkit
