// Package wire groups the message formats that both ends of a connection share, and the limits on
// what a peer can send.
//
// Package link is the protocol between a gateway and a runner. Package bridgeapi has the bodies of
// the bridge's HTTP API. Package jobframe validates a job agent's progress and results against a
// fixed schema. Package admission bounds the memory and connections that HTTP clients can hold.
//
// A peer is never trusted. Its message is rebuilt from the known fields, each checked for type and
// length, and everything else is dropped.
package wire
