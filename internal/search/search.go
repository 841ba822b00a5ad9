// Package search asks a web search service.
package search

// Settings name the service.
type Settings struct {
	APIKey string `json:"api_key"`
}
