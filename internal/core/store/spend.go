package store

import (
	"context"
	"fmt"
	"strings"

	"reins/internal/core/run"
)

// ReservationRequest asks for a reservation. Decide sees every reservation and charge that was
// stored before it, so concurrent calls cannot reserve the same money.
type ReservationRequest struct {
	Day    run.Day
	Decide func(run.Spending) *run.Reservation
}

// Charge is the measured usage that replaces a reservation.
type Charge struct {
	Reservation run.Reservation
	Used        run.Usage
}

// maxSpendKeyBytes keeps the key of a row of spend within PostgreSQL's limit for an index. A
// reservation that could not be charged would fail every later start.
const maxSpendKeyBytes = 2000

// reservationRow is a reservation with the run that made it and the agent that pays.
type reservationRow struct {
	run.Reservation
	run   int64
	payer string
}

const selectReservations = `SELECT run, id, day, provider, model, input_tokens, output_tokens, cost_usd, unpriced_tokens FROM holds`

func scanReservation(r *reservationRow) []any {
	return []any{&r.run, &r.ID, &r.Day, &r.Model.Provider, &r.Model.Name, &r.Usage.InputTokens, &r.Usage.OutputTokens, &r.Usage.CostUSD, &r.Usage.UnpricedTokens}
}

// askSpending asks for what a request's Decide must see. The function that it returns decides, and
// stores the reservation. With no request, both do nothing.
func (t *tx) askSpending(n int64, payer string, used run.Usage, r *ReservationRequest) (reserve func() error) {
	if r == nil {
		return func() error { return nil }
	}
	seen := len(t.reserved)
	asked := ask(t, func(s *run.Spending) []any {
		return []any{&s.RunReserved.Tokens, &s.RunReserved.USD, &s.DayReserved.USD, &s.Day.USD}
	}, `SELECT CAST(coalesce(sum(input_tokens + output_tokens) FILTER (WHERE run = ?), 0) AS BIGINT),
			coalesce(sum(cost_usd) FILTER (WHERE run = ?), 0), coalesce(sum(cost_usd) FILTER (WHERE day = ?), 0),
			(SELECT coalesce(sum(cost_usd), 0) FROM spend WHERE day = ? AND agent = ?)
		FROM holds WHERE agent = ?`, n, n, r.Day, r.Day, payer, payer)
	return func() error {
		s, err := asked.one()
		if err != nil {
			return err
		}
		s.Run = run.Amount{Tokens: used.Tokens(), USD: used.CostUSD}
		for _, other := range t.reserved[seen:] { // made by other writes since the query was sent
			if other.payer == payer && other.Day == r.Day {
				s.DayReserved.USD += other.Usage.CostUSD
			}
		}
		if made := r.Decide(s); made != nil {
			requireBounded(made.Usage)
			if len(columnText(string(made.Day)+payer+made.Model.Provider+made.Model.Name)) > maxSpendKeyBytes {
				return outOfRange("the model's name is too long to count its spending: use a shorter one")
			}
			t.reserved = append(t.reserved, reservationRow{*made, n, payer})
			t.exec(`INSERT INTO holds (id, run, agent, day, provider, model, input_tokens, output_tokens, cost_usd, unpriced_tokens)
				VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO NOTHING`,
				made.ID, n, payer, made.Day, made.Model.Provider, made.Model.Name, made.Usage.InputTokens, made.Usage.OutputTokens, made.Usage.CostUSD,
				made.Usage.UnpricedTokens)
		}
		return nil
	}
}

// Rows between insertSpend and addToSpend are added to the spending of their day, agent and model.
const (
	spendColumns = `day, agent, provider, model, calls, input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, cost_usd, unpriced_tokens`
	insertSpend  = `INSERT INTO spend (` + spendColumns + `) `
)

var addToSpend = ` ON CONFLICT (day, agent, provider, model) DO UPDATE SET ` + strings.Join([]string{
	addUpTo("calls", run.MaxTokens), addUpTo("input_tokens", run.MaxTokens), addUpTo("output_tokens", run.MaxTokens),
	addUpTo("cache_read_tokens", run.MaxTokens), addUpTo("cache_write_tokens", run.MaxTokens), addUpTo("cost_usd", run.MaxUSD),
	addUpTo("unpriced_tokens", run.MaxTokens),
}, ", ")

// addUpTo is an assignment that adds to a column of spend, and stops at a bound as run.Usage.Add does.
func addUpTo[T int | float64](column string, bound T) string {
	return fmt.Sprintf(`%[1]s = CASE WHEN spend.%[1]s > %[2]v - excluded.%[1]s THEN %[2]v ELSE spend.%[1]s + excluded.%[1]s END`, column, bound)
}

// requireBounded refuses a usage that could overflow a sum, or take away from it.
func requireBounded(u run.Usage) {
	if u != u.Bounded() {
		panic(outOfRange("a count of tokens or a cost is negative, or too large"))
	}
}

// charge applies each charge whose reservation still exists, so that none is applied twice. It
// bounds a usage and never refuses one, because a run cannot end until its charges are stored.
func (t *tx) charge(charges []Charge) {
	for _, c := range charges {
		if r, u := c.Reservation, c.Used.Bounded(); u != (run.Usage{}) {
			t.exec(insertSpend+`SELECT ?, agent, ?, ?, ?, ?, ?, ?, ?, ?, ? FROM holds WHERE id = ?`+addToSpend,
				r.Day, r.Model.Provider, r.Model.Name, max(1, r.Calls), u.InputTokens, u.OutputTokens, u.CacheReadTokens, u.CacheWriteTokens, u.CostUSD,
				u.UnpricedTokens, r.ID)
		}
		t.exec(`DELETE FROM holds WHERE id = ?`, c.Reservation.ID)
	}
}

// chargeRemote takes a runner's usage out of the run's allowance, and counts it on the allowance's
// day.
func (t *tx) chargeRemote(r run.Run, spent []run.RemoteUsage) {
	allowance := run.AllowanceID(r.ID)
	for _, s := range spent {
		u := s.Usage
		requireBounded(u)
		t.exec(`UPDATE holds SET cost_usd = CASE WHEN cost_usd > ? THEN cost_usd - ? ELSE 0 END WHERE id = ?`, u.CostUSD, u.CostUSD, allowance)
		t.exec(insertSpend+`VALUES (coalesce((SELECT day FROM holds WHERE id = ?), ?), ?, ?, ?, 1, ?, ?, ?, ?, ?, ?)`+addToSpend,
			allowance, run.DayOf(run.Now()), r.Payer(), s.Model.Provider, s.Model.Name, u.InputTokens, u.OutputTokens, u.CacheReadTokens, u.CacheWriteTokens,
			u.CostUSD, u.UnpricedTokens)
	}
}

// chargeInFull charges a run's leftover reservations, whose real usage is unknown. It skips the one
// with the id except, and returns the run's new usage.
func (t *tx) chargeInFull(usage run.Usage, left []reservationRow, except string) run.Usage {
	for _, r := range left {
		if r.ID != except {
			usage = usage.Add(r.Usage)
			t.charge([]Charge{{r.Reservation, r.Usage}})
		}
	}
	return usage
}

// Spend is what one agent spent on one model in one day.
type Spend struct {
	Day   run.Day
	Agent string
	Model run.ModelRef
	Calls int64
	run.Usage
}

// SpendFilter narrows a list of spending. An empty field matches all.
type SpendFilter struct {
	Agent        string
	Since, Until run.Day // both included
}

// Spending lists spending, the latest day first.
func (s *Store) Spending(ctx context.Context, f SpendFilter, p Page) (rows []Spend, next string, err error) {
	skip, _, err := p.position()
	if err != nil {
		return nil, "", err
	}
	var c conditions
	c.add(f.Agent != "", "agent = ?", f.Agent)
	c.add(f.Since != "", "day >= ?", f.Since)
	c.add(f.Until != "", "day <= ?", f.Until)
	rows, err = all(s.reader(ctx), func(r *Spend) []any {
		return []any{
			&r.Day, &r.Agent, &r.Model.Provider, &r.Model.Name, &r.Calls,
			&r.InputTokens, &r.OutputTokens, &r.CacheReadTokens, &r.CacheWriteTokens, &r.CostUSD, &r.UnpricedTokens,
		}
	}, `SELECT `+spendColumns+` FROM spend`+
		c.where()+` ORDER BY day DESC, agent, provider, model LIMIT ? OFFSET ?`, append(c.args, p.Limit+1, max(skip, 0))...)
	if len(rows) > p.Limit {
		return rows[:p.Limit], cursor(skip+int64(p.Limit), ""), err
	}
	return rows, "", err
}
