package rpc

import (
	"context"
	"time"

	"reins/internal/core/session"
)

const sessionScope = "per-sender"

// emptyList encodes as [].
type emptyList [0]struct{}

type agentInfo struct {
	ID   string `json:"id"`
	Name string `json:"name,omitempty"`
}

func (r *request) agentsList(context.Context, struct{}) (object, error) {
	var agents []agentInfo
	for _, a := range r.Agents.List() {
		agents = append(agents, agentInfo{a.ID, a.Name})
	}
	return object{"defaultId": session.DefaultAgent, "mainKey": session.MainKey, "scope": sessionScope, "agents": agents}, nil
}

func (r *request) modelsList(context.Context, struct{}) (object, error) {
	models := []object{}
	for _, m := range r.Models.List() {
		// "reasoning" lets a client set a thinking level. If a model rejects the level, Reins retries without it.
		models = append(models, object{
			"id": m.Alias, "name": m.Ref().Name, "provider": m.Ref().Provider, "contextWindow": m.Window(), "reasoning": true,
		})
	}
	return object{"models": models}, nil
}

type sessionSummary struct {
	Path     string        `json:"path"`
	Paths    []string      `json:"paths"`
	Count    int           `json:"count"`
	Defaults modelInfo     `json:"defaults"`
	Recent   []recentEntry `json:"recent"`
}

type recentEntry struct {
	sessionEntry
	Age   int64     `json:"age"`
	Flags emptyList `json:"flags"`
}

func (r *request) summariseSessions(ctx context.Context) (sessionSummary, error) {
	list, err := r.sessionsList(ctx, listParams{Limit: 5})
	if err != nil {
		return sessionSummary{}, err
	}
	s := sessionSummary{Path: ledgerPath, Paths: []string{ledgerPath}, Defaults: list.Defaults, Recent: []recentEntry{}}
	for _, e := range list.Sessions {
		s.Recent = append(s.Recent, recentEntry{sessionEntry: e, Age: list.Time - e.UpdatedAt})
	}
	s.Count, err = r.Engine.CountSessions(ctx)
	return s, err
}

type health struct {
	OK       bool  `json:"ok"`
	Time     int64 `json:"ts"`
	Duration int64 `json:"durationMs"`
	channelList
	HeartbeatSeconds int            `json:"heartbeatSeconds"`
	DefaultAgent     string         `json:"defaultAgentId"`
	Agents           []object       `json:"agents"`
	Sessions         sessionSummary `json:"sessions"`
}

func (r *request) health(ctx context.Context, _ struct{}) (health, error) {
	began := time.Now()
	var heartbeat time.Duration
	if a, _ := r.Agents.Get(session.DefaultAgent); a.Heartbeat != nil {
		heartbeat = time.Duration(a.Heartbeat.Every)
	}
	sessions, err := r.summariseSessions(ctx)
	// Without this list, the CLIs show their own local sessions instead of the gateway's.
	agents := []object{{"agentId": session.DefaultAgent, "isDefault": true, "sessions": sessions}}
	return health{
		OK: true, Time: millis(began), Duration: time.Since(began).Milliseconds(), HeartbeatSeconds: int(heartbeat.Seconds()),
		DefaultAgent: session.DefaultAgent, Agents: agents, Sessions: sessions, channelList: r.channelList(),
	}, err
}

func (r *request) status(ctx context.Context, _ struct{}) (object, error) {
	channels := []string{}
	for _, c := range r.Channels.Configured() {
		channels = append(channels, c.Label+": "+string(c.State))
	}
	sessions, err := r.summariseSessions(ctx)
	return object{
		"heartbeat":          object{"defaultAgentId": session.DefaultAgent, "agents": emptyList{}},
		"channelSummary":     channels,
		"queuedSystemEvents": emptyList{},
		"sessions":           sessions,
	}, err
}
