// Package agent is the loop that calls a model, runs the tools that it asks for, and repeats.
//
// Each model turn and each tool result is recorded before the next begins, so the transcript is the
// loop's whole state: after a crash, the loop reads the transcript and continues. A tool that
// changes things is marked as begun before it runs. If it has no result after a crash, it is not
// run again, and the model is told that its outcome is unknown.
//
// The stored transcript is never edited. What a model sees is derived from it before each request
// (see view.go), so a session stays valid after a cancel, a crash or a change of model.
//
// Package tool has the tools. Packages knowledge (instructions, skills and memory), mcp and search
// supply more of them. Package coder is `reins coder`, a job agent that is built on this loop.
package agent
