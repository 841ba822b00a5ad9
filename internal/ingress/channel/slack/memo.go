package slack

import "sync"

const maxMemos = 2000

// memo keeps answers that Slack can give again, and so forgets all of them when
// it is full. The zero value is ready.
type memo struct {
	mu    sync.Mutex
	known map[string]string
}

func (m *memo) get(key string) (value string, ok bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	value, ok = m.known[key]
	return value, ok
}

func (m *memo) set(key, value string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.known == nil || len(m.known) >= maxMemos {
		m.known = map[string]string{}
	}
	m.known[key] = value
}
