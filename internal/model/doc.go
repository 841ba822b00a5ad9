// Package model is the client for language models. It speaks Anthropic's Messages API, OpenAI's chat
// and Responses APIs, and Ollama's own, and handles streaming, retries and fallback. Callers use
// run.Message, which is independent of them all.
//
// Providers' differences are tables: the well-known services in services.go, the workarounds for
// what a model refuses in quirks.go, and the meanings of their errors in errors.go.
//
// Every attempt passes a run.ModelGate, which reserves budget before the request and charges the
// measured usage after it, even if the attempt failed.
//
// Package inbound is the server side of the same APIs, for programs that call a model through
// Reins. Package known has models' prices and limits, audio measures recordings, and modeltest is a fake provider.
package model
