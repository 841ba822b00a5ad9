package store

import (
	"context"
	"errors"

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

func (t *tx) reserve(n int64, agent string, used run.Usage, r ReservationRequest) error {
	s, err := one(t, func(s *run.Spending) []any {
		return []any{&s.RunReserved.Tokens, &s.RunReserved.USD, &s.DayReserved.USD, &s.Day.USD}
	},
		`SELECT CAST(coalesce(sum(input_tokens + output_tokens) FILTER (WHERE run = ?), 0) AS BIGINT),
			coalesce(sum(cost_usd) FILTER (WHERE run = ?), 0), coalesce(sum(cost_usd) FILTER (WHERE day = ?), 0),
			(SELECT coalesce(sum(cost_usd), 0) FROM spend WHERE day = ? AND agent = ?)
		FROM holds WHERE agent = ?`, n, n, r.Day, r.Day, agent, agent)
	if err != nil {
		return err
	}
	s.Run = run.Amount{Tokens: used.Tokens(), USD: used.CostUSD}
	h := r.Decide(s)
	if h == nil {
		return nil
	}
	return t.exec(`INSERT INTO holds (id, run, agent, day, provider, model, input_tokens, output_tokens, cost_usd) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)
		ON CONFLICT (id) DO NOTHING`,
		h.ID, n, agent, h.Day, h.Model.Provider, h.Model.Name, h.Usage.InputTokens, h.Usage.OutputTokens, h.Usage.CostUSD)
}

// charge applies each charge whose reservation still exists, so that none is applied twice.
func (t *tx) charge(charges []Charge) error {
	for _, c := range charges {
		payer, err := one(t, scalar[string], `DELETE FROM holds WHERE id = ? RETURNING agent`, c.Reservation.ID)
		if err == nil && c.Used != (run.Usage{}) {
			err = t.spend(c.Reservation.Day, payer, c.Reservation.Model, c.Used, max(1, c.Reservation.Calls))
		}
		if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
	}
	return nil
}

func (t *tx) spend(day run.Day, agent string, model run.ModelRef, u run.Usage, calls int) error {
	return t.exec(`INSERT INTO spend (day, agent, provider, model, calls, input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, cost_usd)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (day, agent, provider, model) DO UPDATE SET calls = spend.calls + excluded.calls,
		input_tokens = spend.input_tokens + excluded.input_tokens, output_tokens = spend.output_tokens + excluded.output_tokens,
		cache_read_tokens = spend.cache_read_tokens + excluded.cache_read_tokens,
		cache_write_tokens = spend.cache_write_tokens + excluded.cache_write_tokens, cost_usd = spend.cost_usd + excluded.cost_usd`,
		day, agent, model.Provider, model.Name, calls, u.InputTokens, u.OutputTokens, u.CacheReadTokens, u.CacheWriteTokens, u.CostUSD)
}

// chargeRemote takes a runner's usage out of the run's allowance, and counts it on the allowance's
// day.
func (t *tx) chargeRemote(r run.Run, spent []run.RemoteUsage) error {
	for _, s := range spent {
		day, err := one(t, scalar[run.Day], `UPDATE holds SET cost_usd = CASE WHEN cost_usd > ? THEN cost_usd - ? ELSE 0 END WHERE id = ? RETURNING day`,
			s.Usage.CostUSD, s.Usage.CostUSD, run.AllowanceID(r.ID))
		if errors.Is(err, ErrNotFound) {
			day = run.DayOf(run.Now())
		} else if err != nil {
			return err
		}
		if err := t.spend(day, r.Payer(), s.Model, s.Usage, 1); err != nil {
			return err
		}
	}
	return nil
}

// chargeReservations charges a run's leftover reservations in full, since their real usage is
// unknown. It skips the one with the id except, and returns the run's new usage.
func (t *tx) chargeReservations(n int64, r run.Run, except string) (run.Usage, error) {
	left, err := all(t, func(c *Charge) []any {
		return []any{&c.Reservation.ID, &c.Reservation.Day, &c.Reservation.Model.Provider, &c.Reservation.Model.Name, &c.Used.InputTokens, &c.Used.OutputTokens, &c.Used.CostUSD}
	}, `SELECT id, day, provider, model, input_tokens, output_tokens, cost_usd FROM holds WHERE run = ? AND id <> ?`, n, except)
	if err != nil {
		return r.Usage, err
	}
	for _, c := range left {
		r.Usage = r.Usage.Add(c.Used)
	}
	return r.Usage, t.charge(left)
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
		return []any{&r.Day, &r.Agent, &r.Model.Provider, &r.Model.Name, &r.Calls, &r.InputTokens, &r.OutputTokens, &r.CacheReadTokens, &r.CacheWriteTokens, &r.CostUSD}
	}, `SELECT day, agent, provider, model, calls, input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, cost_usd FROM spend`+
		c.where()+` ORDER BY day DESC, agent, provider, model LIMIT ? OFFSET ?`, append(c.args, p.Limit+1, max(skip, 0))...)
	if len(rows) > p.Limit {
		return rows[:p.Limit], cursor(skip+int64(p.Limit), ""), err
	}
	return rows, "", err
}
