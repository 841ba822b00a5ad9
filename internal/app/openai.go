package app

import (
	"net/http"

	"reins/internal/ingress/openai"
)

// openAIHandler serves /v1/.
func (g *Gateway) openAIHandler() http.Handler {
	return (&openai.Door{Engine: g.engine, Agents: g.agents, Auth: g.auth, Log: g.Log}).Handler()
}
