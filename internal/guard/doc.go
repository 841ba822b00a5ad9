// Package guard enforces policy, approvals, budgets and the leak check on every run.
//
// Guard.Wrap wraps a runtime. Each run then gets a run.Guard, which the runtime must ask before it
// calls a model or takes an action, and credentials are redacted from all that the run streams or
// records. Every decision is written to the audit log before it takes effect, and any error denies
// the action.
//
// The subpackages policy, approval, budget, leak and address are the checks. Package bridge serves
// the same guard over HTTP to agents in other processes, so that they never hold a provider's key.
// Package grader verifies a finished run, and grades it for the agent's credit. Package undo shows
// what a run changed, and puts it back.
package guard
