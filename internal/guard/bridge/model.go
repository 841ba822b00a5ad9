package bridge

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"

	"reins/internal/core/run"
	"reins/internal/model"
	"reins/internal/model/inbound"
	"reins/internal/wire/bridgeapi"
)

// allowedModels returns the agent's model and its fallbacks.
func (l *Lease) allowedModels() []*model.Model {
	m, err := l.bridge.Models.Find(l.task.Agent.Model)
	if err != nil {
		return nil
	}
	return m.Chain()
}

func (r *request) parseModelRequest() (*model.Raw, *model.Model, error) {
	raw, err := model.ParseRaw(r.api, r.httpReq.Header, r.body)
	if err != nil {
		return nil, nil, err
	}
	if r.api == model.Responses {
		if err := inbound.CheckResponses(raw); err != nil {
			return nil, nil, err
		}
	}
	m, err := r.resolveModel(raw.Model)
	return raw, m, err
}

// resolveModel finds the model for a requested name: an allowed model with that alias, or else the
// target of the longest matching pattern in model_map. For any other name, a generic program gets
// the agent's own model.
func (l *Lease) resolveModel(name string) (*model.Model, error) {
	var aliases []string
	for _, m := range l.allowedModels() {
		if m.Alias == name {
			return m, nil
		}
		aliases = append(aliases, m.Alias)
	}
	patterns := slices.Sorted(maps.Keys(l.task.Agent.ModelMap))
	slices.SortStableFunc(patterns, func(a, b string) int { return len(b) - len(a) })
	for _, pattern := range patterns {
		// Slashes are replaced so that * matches them too.
		if fits, _ := path.Match(strings.ReplaceAll(pattern, "/", "\x00"), strings.ReplaceAll(name, "/", "\x00")); fits {
			return l.bridge.Models.Find(l.task.Agent.ModelMap[pattern])
		}
	}
	if l.generic {
		m, err := l.bridge.Models.Find(l.task.Agent.Model)
		if err != nil {
			l.recordRefusal(err)
		}
		return m, err
	}
	return nil, run.Errorf(run.CodeForbidden, "this agent may not use model %.80q: use %s", name, cmp.Or(strings.Join(aliases, " or "), "none"))
}

// countTurn enforces budget.turns on a generic program. A job agent counts its own turns.
func (l *Lease) countTurn() error {
	if !l.generic {
		return nil
	}
	// A question about the budget outlasts the request, whose client may give up and try again.
	return l.task.Guard.CheckTurns(l.ctx, int(l.calls.Add(1))-1)
}

// checkTurns tells a job agent whether it may take another turn. That may wait for a person.
func (r *request) checkTurns() error {
	var turns bridgeapi.Turns
	if err := run.Decode(r.body, &turns); err != nil {
		return err
	} else if err := r.task.Guard.CheckTurns(r.ctx, turns.Taken); err != nil {
		return err
	}
	return r.writeJSON(turns)
}

func (r *request) complete() error {
	raw, m, err := r.parseModelRequest()
	if err != nil {
		return err
	}
	err = r.countTurn()
	if err == nil {
		err = m.Forward(r.ctx, raw, r.gate, &forwarding{request: r})
	}
	if errors.Is(err, model.ErrTranslate) {
		err = r.translate(raw, m)
	}
	if code := run.CodeOf(err); code == run.CodeBudgetExceeded || code == run.CodeLeak {
		r.recordRefusal(err)
	} else if err == nil {
		r.Lease.mu.Lock()
		r.lastModel = m.Ref()
		r.Lease.mu.Unlock()
	}
	r.storeCharges()
	return err
}

// storeCharges records an empty step, which writes the pending charges to the store, because other
// calls may be waiting for the budget that they free. If it fails, the charges are stored when the
// run ends.
func (l *Lease) storeCharges() { _ = l.task.Record(l.ctx, run.Step{}) }

// translate serves a request with a model whose provider speaks a different API from the agent.
func (r *request) translate(raw *model.Raw, m *model.Model) error {
	api := inbound.For(r.api)
	req, err := api.Parse(raw)
	if err != nil {
		return err
	}
	r.reasoning.restore(req.Messages)
	reply := api.Reply(raw)
	r.reply = reply
	ctx, hangUp := context.WithCancel(r.ctx)
	defer hangUp()
	onText := func(delta string) {
		if raw.Stream && r.writeEvents(reply.Text(delta)...) != nil {
			hangUp()
		}
	}
	message, err := m.CompleteOnce(ctx, req, translationListener{r.gate, r.task.Journal, onText})
	r.reasoning.keep(message)
	switch {
	case err != nil:
		return err
	case raw.Stream:
		_ = r.writeEvents(reply.End(message)...)
	default:
		_ = r.Whole(http.StatusOK, nil, reply.Whole(message))
	}
	return nil
}

// translationListener is the model.Listener of a translated call.
type translationListener struct {
	run.ModelGate
	journal run.Journal
	onText  func(string)
}

func (t translationListener) StreamText(delta string) { t.onText(delta) }

func (t translationListener) Notify(ctx context.Context, kind run.NoticeKind, message string) error {
	return t.journal.Record(ctx, run.NoticeStep(kind, message))
}

func (r *request) countTokens() error {
	raw, m, err := r.parseModelRequest()
	if err != nil {
		return err
	}
	return m.CountTokens(r.ctx, raw, r.task.Guard, &forwarding{request: r})
}

func (r *request) listModels() error {
	list := bridgeapi.ModelList{Object: "list", Data: []bridgeapi.ModelEntry{}}
	for _, m := range r.allowedModels() {
		api := m.API()
		if api == model.Ollama { // which the bridge does not serve
			api = model.OpenAI
		}
		list.Data = append(list.Data, bridgeapi.ModelEntry{
			ID: m.Alias, Object: "model", Type: "model", Name: m.Alias, OwnedBy: "reins",
			API: api, ContextTokens: m.Window(), MaxOutputTokens: m.MaxOutput(), InputPrice: m.InputPrice() * 1e6,
		})
	}
	return r.writeJSON(list)
}

func (r *request) showBudget() error { return r.writeJSON(r.task.Agent.Budget.OrDefault()) }
