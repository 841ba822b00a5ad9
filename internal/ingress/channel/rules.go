package channel

import (
	"strings"

	"reins/internal/core/run"
)

// Anyone stands for every id, in AllowFrom or Groups.
const Anyone = "*"

// Rules are the settings that every channel has.
type Rules struct {
	// Enabled can switch a channel off and keep its settings.
	Enabled *bool `json:"enabled"`
	// Agent answers, unless a binding names another. It is main by default.
	Agent     string    `json:"agent"`
	Owner     IDs       `json:"owner"`
	AllowFrom IDs       `json:"allow_from"`
	Groups    IDs       `json:"groups"`
	Bindings  []Binding `json:"bindings"`
	// MaxAge is how long a reply may wait to be sent: 12 hours by default.
	MaxAge run.Duration `json:"max_age"`
	// MessagesPerHour is how many one chat may send, a quarter of them at once:
	// 240 by default.
	MessagesPerHour int `json:"messages_per_hour"`
}

// Shared implements part of Config.
func (r Rules) Shared() Rules { return r }

// Binding gives one person's direct messages, or one group, or one person in one
// group, another agent, or the use of tools.
type Binding struct {
	Person string `json:"person"`
	Group  string `json:"group"`
	Agent  string `json:"agent"`
	Tools  bool   `json:"tools"`
}

// IDs is a list of ids, which may also be written as text with commas.
type IDs []string

// UnmarshalText implements encoding.TextUnmarshaler.
func (ids *IDs) UnmarshalText(text []byte) error {
	*ids = nil
	for id := range strings.SplitSeq(string(text), ",") {
		id = strings.TrimSpace(id)
		if id != "" {
			*ids = append(*ids, id)
		}
	}
	return nil
}
