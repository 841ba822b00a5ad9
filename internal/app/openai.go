package app

import "net/http"

// openAIDoor serves /v1/.
func (g *Gateway) openAIDoor() http.Handler { return http.NotFoundHandler() }
