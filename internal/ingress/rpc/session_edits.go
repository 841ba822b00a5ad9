package rpc

import (
	"context"
	"encoding/json"

	"reins/internal/core/auth"
	"reins/internal/core/run"
)

// patchField is a field of a patch. An absent field keeps the current value, and null clears it.
type setting[T any] struct {
	given bool
	value T
}

func (s *setting[T]) UnmarshalJSON(data []byte) error {
	s.given = true
	return json.Unmarshal(data, &s.value)
}

func (s setting[T]) apply(to *T) {
	if s.given {
		*to = s.value
	}
}

type patchParams struct {
	Label           setting[string]       `json:"label"`
	SpawnedBy       setting[string]       `json:"spawnedBy"`
	Model           setting[string]       `json:"model"`
	Thinking        setting[run.Thinking] `json:"thinkingLevel"`
	Verbose         setting[string]       `json:"verboseLevel"`
	Reasoning       setting[string]       `json:"reasoningLevel"`
	ResponseUsage   setting[string]       `json:"responseUsage"`
	Elevated        setting[string]       `json:"elevatedLevel"`
	SendPolicy      setting[string]       `json:"sendPolicy"`
	GroupActivation setting[string]       `json:"groupActivation"`
}

type changed struct {
	OK    bool   `json:"ok"`
	Path  string `json:"path"`
	Key   string `json:"key"`
	Entry entry  `json:"entry"`
}

func (r *request) sessionsPatch(ctx context.Context, p patchParams) (changed, error) {
	// These fields control where replies may go and who owns the session, so they need the admin
	// scope.
	if (p.SendPolicy.given || p.Elevated.given || p.GroupActivation.given || p.SpawnedBy.given) && !r.grant.Allows(auth.Admin) {
		return changed{}, r.missingScope(auth.Admin)
	}
	if p.Model.value != "" {
		m, err := r.Models.Find(p.Model.value)
		if err != nil {
			return changed{}, err
		}
		p.Model.value = m.Alias
	}
	s, err := r.Engine.UpdateSession(ctx, r.session, func(s *run.Session) error {
		p.Label.apply(&s.Label)
		p.SpawnedBy.apply(&s.SpawnedBy)
		p.Model.apply(&s.ModelOverride)
		p.Thinking.apply(&s.Thinking)
		p.Verbose.apply(&s.Verbose)
		p.Reasoning.apply(&s.Reasoning)
		p.ResponseUsage.apply(&s.ResponseUsage)
		p.Elevated.apply(&s.Elevated)
		p.SendPolicy.apply(&s.SendPolicy)
		p.GroupActivation.apply(&s.GroupActivation)
		return nil
	})
	return changed{true, ledgerPath, s.Key, r.entryOf(s)}, err
}

func (r *request) sessionsReset(ctx context.Context, _ struct{}) (changed, error) {
	s, err := r.Engine.ResetSession(ctx, r.session)
	return changed{true, ledgerPath, s.Key, r.entryOf(s)}, err
}

type deleteParams struct {
	Transcript *bool `json:"deleteTranscript"`
}

func (r *request) sessionsDelete(ctx context.Context, p deleteParams) (object, error) {
	err := r.Engine.DeleteSession(ctx, r.session, p.Transcript == nil || *p.Transcript)
	deleted := err == nil
	if run.CodeOf(err) == run.CodeNotFound {
		err = nil
	}
	return object{"ok": true, "key": r.session, "deleted": deleted, "archived": none{}}, err
}

type compactParams struct {
	MaxLines int `json:"maxLines"`
}

type compacted struct {
	OK  bool   `json:"ok"`
	Key string `json:"key"`
	run.Compacted
}

func (r *request) sessionsCompact(ctx context.Context, p compactParams) (compacted, error) {
	out := compacted{OK: true, Key: r.session}
	job, err := r.Engine.Compact(ctx, run.SourceRPC, r.session, p.MaxLines)
	if run.CodeOf(err) == run.CodeNotFound {
		return out, nil
	} else if err != nil {
		return out, err
	}
	r.yield()
	job, err = r.Engine.Wait(ctx, job.ID)
	switch {
	case err != nil:
	case job.Error != nil:
		err = job.Error
	case job.Result != nil:
		err = json.Unmarshal(job.Result, &out.Compacted)
	}
	return out, err
}
