// Package model is the client for language models. It speaks the Anthropic Messages and OpenAI chat
// APIs, and handles streaming, retries and fallback. Callers use run.Message, which is independent
// of both APIs.
//
// Every attempt passes a run.ModelGate, which reserves budget before the request and charges the
// measured usage after it, even if the attempt failed.
//
// Package inbound is the server side of the same APIs, for programs that call a model through
// Reins. Package audio measures recordings, and modeltest is a fake provider.
package model
