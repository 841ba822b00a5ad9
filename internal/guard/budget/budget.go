// Package budget decides whether a model call fits an agent's budget. It does no I/O: the caller
// supplies what has been spent, and stores the reservations.
package budget

import (
	"cmp"
	"errors"
	"fmt"
	"sort"
	"strconv"

	"reins/internal/core/run"
)

// ErrReserved means that a call does not fit now, but may fit once other calls' reservations are
// replaced by their real cost.
var ErrReserved = errors.New("other calls hold what is left of the budget")

// epsilon absorbs floating-point error, so that a sum that equals a limit does not exceed it.
const epsilon = 1e-9

// batchHeadroom is how many times a reservation for a batch of calls must fit into the remaining
// budget.
const batchHeadroom = 8

// Check validates a budget. The error is a run.FieldError.
func Check(b run.Budget) error {
	b = b.OrDefault()
	for field, value := range map[string]float64{"usd": *b.USD, "tokens": float64(b.Tokens), "turns": float64(b.Turns), "daily_usd": *b.DailyUSD} {
		if value < 0 {
			return run.BadField(field, "cannot be negative")
		}
	}
	return nil
}

// Decide returns the usage to reserve for a call, which is the call's worst case, or that of a
// batch if call.BatchSize asks for one. If the worst case does not fit, Decide lowers the output limit
// as far as call.MinOutput. It returns ErrReserved if only other calls' reservations are in the
// way.
func Decide(b run.Budget, call run.Call, s run.Spending) (run.Usage, error) {
	if call.Cost == nil && (b.USD != nil || b.DailyUSD != nil) {
		return run.Usage{}, run.Errorf(run.CodeBudgetExceeded,
			"model %s has no known price, so a limit in dollars cannot be kept: give the model a price in the config, 0 if it is free", call.Model.Name)
	}
	b = b.OrDefault()
	fitsBesideReservations := func(u run.Usage) bool {
		return exceededLimit(b, u, add(s.Run, s.RunReserved), add(s.Day, s.DayReserved)) == ""
	}
	worst := call.MaxUsage(call.MaxOutput)
	// A runner, which has an AllowanceUSD, reports each call separately and so never reserves a batch.
	for n := call.BatchSize; n > 1 && b.AllowanceUSD == nil; n /= 2 {
		if batch := multiply(worst, n); fitsBesideReservations(multiply(batch, batchHeadroom)) {
			return batch, nil
		}
	}
	if fitsBesideReservations(worst) {
		return worst, nil
	}
	if limit := exceededLimit(b, call.MaxUsage(call.MinOutput), s.Run, s.Day); limit != "" {
		return run.Usage{}, run.Errorf(run.CodeBudgetExceeded, "the next model call does not fit %s", limit)
	}
	over := sort.Search(call.MaxOutput+1, func(output int) bool { return exceededLimit(b, call.MaxUsage(output), s.Run, s.Day) != "" })
	most := call.MaxUsage(over - 1)
	if !fitsBesideReservations(most) {
		return run.Usage{}, ErrReserved
	}
	return most, nil
}

// Allowance returns the amount to reserve for a whole run on a runner: the run's limit or the rest
// of the daily budget, whichever is less. A run that already has an allowance keeps it.
func Allowance(b run.Budget, s run.Spending) (run.Usage, error) {
	b = b.OrDefault()
	left := max(0, *b.DailyUSD-s.Day.USD)
	limit := *b.USD + b.ExtraUSD
	usd := min(limit, *cmp.Or(b.ShareUSD, &limit), left, run.MaxUSD)
	if s.RunReserved.USD > 0 {
		usd = s.RunReserved.USD
	} else if usd > 0 && usd > left-s.DayReserved.USD+epsilon {
		return run.Usage{}, ErrReserved
	}
	return run.Usage{CostUSD: usd}, nil
}

func multiply(u run.Usage, n int) run.Usage {
	return run.Usage{InputTokens: u.InputTokens * int64(n), OutputTokens: u.OutputTokens * int64(n), CostUSD: u.CostUSD * float64(n), UnpricedTokens: u.UnpricedTokens * int64(n)}
}

func add(a, b run.Amount) run.Amount {
	return run.Amount{Tokens: a.Tokens + b.Tokens, USD: a.USD + b.USD}
}

// exceededLimit describes the limit that the further usage u would exceed, or returns "". Free
// usage never exceeds a dollar limit.
func exceededLimit(b run.Budget, u run.Usage, byRun, byDay run.Amount) string {
	switch {
	case byRun.Tokens+u.Tokens() > b.Tokens:
		return fmt.Sprintf("the run's %d tokens, of which %d are used: ask for less at a time, or raise budget.tokens", b.Tokens, byRun.Tokens)
	case u.CostUSD == 0:
	case byRun.USD+u.CostUSD > *b.USD+b.ExtraUSD+epsilon:
		return fmt.Sprintf("the run's $%s, of which $%.4f is spent: ask for less at a time, or raise budget.usd", formatUSD(*b.USD+b.ExtraUSD), byRun.USD)
	case b.ShareUSD != nil && byRun.USD+u.CostUSD > *b.ShareUSD+epsilon:
		return fmt.Sprintf("the $%.4f that is its share of its parent's budget: hand over less, or raise that agent's budget.usd", *b.ShareUSD)
	case b.AllowanceUSD != nil && byRun.USD+u.CostUSD > *b.AllowanceUSD+epsilon:
		return fmt.Sprintf("the $%.4f that was left of the agent's day: wait until 00:00 UTC, or raise budget.daily_usd", *b.AllowanceUSD)
	case b.AllowanceUSD != nil: // on a runner; the gateway enforces the daily limit
	case byDay.USD+u.CostUSD > *b.DailyUSD+epsilon:
		return fmt.Sprintf("the agent's $%s a day, of which $%.4f is spent: wait until 00:00 UTC, or raise budget.daily_usd",
			formatUSD(*b.DailyUSD), byDay.USD)
	}
	return ""
}

func formatUSD(usd float64) string { return strconv.FormatFloat(usd, 'f', -1, 64) }
