package engine

import (
	"context"
	"errors"
	"slices"
	"strings"

	"reins/internal/core/audience"
	"reins/internal/core/run"
	"reins/internal/core/session"
	"reins/internal/core/store"
)

// ownerChats returns the chats that the owner last wrote from. It returns none if the request's
// reply cannot go to another chat.
func (e *Engine) ownerChats(ctx context.Context, req Request, agent string) (chats []session.LastRoute, _ error) {
	if !req.Route.Deliver || req.Source == run.SourceChat {
		return nil, nil
	}
	for _, id := range slices.Compact([]string{agent, session.DefaultAgent}) {
		main, err := e.store.Session(ctx, session.Main(id).String())
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
		chats = append(chats, main.Last)
	}
	return chats, nil
}

// sentToOthers reports whether the reply to the owner's run goes to a chat that is not known to be
// the owner's.
func (e *Engine) sentToOthers(r run.Run, ownChats []session.LastRoute) bool {
	to := r.Route
	switch {
	case !to.Deliver || to.To == "" || r.Source == run.SourceChat || audience.Of(r) != audience.Owner:
		return false
	case e.opts.Owners != nil && slices.Contains(e.opts.Owners(to.Channel), strings.TrimPrefix(to.To, "user:")):
		return false
	}
	return !slices.ContainsFunc(ownChats, func(own session.LastRoute) bool { return own.Channel == to.Channel && own.To == to.To })
}
