package crash

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"reins/client"
)

// The names of the checks.
const (
	checkLost     = "lost"
	checkEnds     = "ends"
	checkOutcomes = "outcomes"
	checkEvents   = "events"
	checkKeys     = "keys"
	checkEffects  = "effects"
	checkReplies  = "replies"
	checkOrder    = "order"
	checkBudget   = "budget"
	checkCredit   = "credit"
	checkAudit    = "audit"
	checkAlive    = "alive"
)

// check is a promise, and damage that breaks it.
type check struct {
	name  string
	judge func(*evidence, reporter)
	plant func(context.Context, *rig) error
}

type reporter func(format string, args ...any)

// checks is in an order in which no damage disturbs a later check.
var checks = []check{
	{checkEffects, (*evidence).effects, repeatEffect},
	{checkReplies, (*evidence).replies, repeatReply},
	{checkEvents, (*evidence).events, dropEvent},
	{checkOutcomes, (*evidence).outcomes, swapOutput},
	{checkEnds, (*evidence).ends, endAgain},
	{checkOrder, (*evidence).order, reorderTranscript},
	{checkKeys, (*evidence).keys, forgetKey},
	{checkBudget, (*evidence).budget, forgetSpending},
	{checkCredit, (*evidence).replay, inflateCredit},
	{checkAudit, (*evidence).chain, rewriteAudit},
	{checkLost, (*evidence).lost, deleteRun},
	{checkAlive, (*evidence).alive, abortNode},
}

func checkNames() string {
	var names []string
	for _, c := range checks {
		names = append(names, c.name)
	}
	return strings.Join(names, ", ")
}

// planted returns the checks that -plant names.
func planted(name string) []check {
	return slices.DeleteFunc(slices.Clone(checks), func(c check) bool { return name != c.name && name != "all" })
}

// evidence is all that is judged. Nothing changes it.
type evidence struct {
	options
	*ledger
	tickets   []*ticket
	runsOf    map[int][]*record // by the ticket in their message
	heard     map[int][]int     // where among Telegram's messages each ticket's answer is
	strays    []string          // Telegram's other messages
	anchors   []client.AuditEntry
	verdict   client.AuditVerdict
	scores    map[string]int // as the API shows them
	logs      map[string]string
	days      int // in UTC, that the test has touched
	refusals  map[string]int
	witnessed []violation
}

func (r *rig) gather(ctx context.Context) (_ *evidence, err error) {
	e := &evidence{options: r.options, runsOf: map[int][]*record{}, heard: map[int][]int{}, scores: map[string]int{}, logs: map[string]string{}}
	for _, n := range r.nodes {
		r.noteDeath(n)
		log, err := os.ReadFile(n.logFile())
		if err != nil {
			return nil, err
		}
		e.logs[n.name] = string(log)
	}
	// What outsiders saw comes first, so that the ledger must hold all of it.
	r.note(func() {
		for _, t := range r.tickets {
			e.tickets = append(e.tickets, new(*t))
		}
		e.anchors, e.refusals, e.witnessed = r.anchors, maps.Clone(r.refusals), r.witnessed
	})
	for i, sent := range r.telegram.Sent("") {
		if n := numberAfter(answerMark, sent.Text); n >= 0 && n < len(e.tickets) && e.tickets[n].chat == sent.Chat {
			e.heard[n] = append(e.heard[n], i)
		} else {
			e.strays = append(e.strays, fmt.Sprintf("%.200q to %s", sent.Text, sent.Chat))
		}
	}
	e.ledger, err = r.ledger.read(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the ledger: %w", err)
	}
	for _, rec := range e.records {
		n := numberAfter(askMark, rec.Message)
		e.runsOf[n] = append(e.runsOf[n], rec)
	}
	const day = 24 * time.Hour
	e.days = 1 + int(time.Now().Truncate(day).Sub(r.began.Truncate(day))/day)
	if err := e.interview(ctx, r); err != nil {
		e.witnessed = append(slices.Clip(e.witnessed), violation{checkAlive, fmt.Sprint("no node answers at the end: ", err)})
	}
	return e, ctx.Err()
}

// interview asks the gateway for its own view of credit and of the audit log.
func (e *evidence) interview(ctx context.Context, r *rig) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := r.ready(ctx, r.nodes...); err != nil {
		return err
	}
	patient := client.New(r.client.URL, r.client.Token)
	list, err := insist(ctx, r, func() (client.AgentList, error) { return patient.Agents(ctx, client.Page{Limit: 500}) })
	if err != nil {
		return err
	}
	for _, a := range list.Agents {
		if a.Credit != nil {
			e.scores[a.ID] = a.Credit.Score
		}
	}
	e.verdict, err = insist(ctx, r, func() (client.AuditVerdict, error) { return patient.VerifyAudit(ctx, "") })
	return err
}

func (e *evidence) judge() []violation {
	found := slices.Clone(e.witnessed)
	for _, c := range checks {
		c.judge(e, func(format string, args ...any) {
			found = append(found, violation{c.name, fmt.Sprintf(format, args...)})
		})
	}
	return found
}

// played yields each ticket that has a run, with the first of them.
func (e *evidence) played(yield func(*ticket, *record) bool) {
	for _, t := range e.tickets {
		if runs := e.runsOf[t.n]; len(runs) > 0 && !yield(t, runs[0]) {
			return
		}
	}
}

// ticketOf returns nil for a run that no ticket asked for.
func (e *evidence) ticketOf(r *record) *ticket {
	if n := numberAfter(askMark, r.Message); n >= 0 && n < len(e.tickets) {
		return e.tickets[n]
	}
	return nil
}
