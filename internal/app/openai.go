package app

import (
	"net/http"

	"reins/internal/ingress/openai"
)

// openAIDoor serves /v1/.
func (g *Gateway) openAIDoor() http.Handler {
	return (&openai.Door{Engine: g.engine, Agents: g.agents, Auth: g.auth, Log: g.Log}).Handler()
}
