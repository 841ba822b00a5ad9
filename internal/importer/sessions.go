// Package importer reads what Clawdbot and OpenClaw have stored. It never
// changes the source, and can be run again.
package importer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"reins/internal/model"
	"reins/internal/run"
	"reins/internal/session"
	"reins/internal/store"
)

const maxIndexBytes = 256 << 20

// Index is what a sessions.json holds.
type Index struct {
	Sessions []run.Session
	// Notes say what could not be mapped.
	Notes []string
}

func (ix *Index) note(key, format string, args ...any) {
	ix.Notes = append(ix.Notes, fmt.Sprintf("%.100q: ", key)+fmt.Sprintf(format, args...))
}

// ReadIndex reads a sessions.json. One entry's fault costs only that entry.
func ReadIndex(path string, models *model.Catalog) (*Index, error) {
	data, saved, err := readFile(path)
	if err != nil {
		return nil, err
	}
	var entries map[string]json.RawMessage
	if err := run.Decode(data, &entries); err != nil || entries == nil {
		return nil, fmt.Errorf("%s is not a sessions.json: %w", path, cmp.Or(err, errors.New("it holds null")))
	}
	ix, latest := &Index{}, map[string]run.Session{}
	for _, raw := range slices.Sorted(maps.Keys(entries)) {
		s, err := ix.session(raw, owner(path), gjson.ParseBytes(entries[raw]), models)
		if err != nil {
			ix.note(raw, "left out: %v", err)
			continue
		}
		// A time in the future would beat every later change, at each import.
		if now := time.Now(); s.UpdatedAt.After(now) {
			s.UpdatedAt = time.UnixMilli(min(saved.UnixMilli(), now.UnixMilli()))
		}
		s.CreatedAt = s.UpdatedAt
		// One session can be there under two spellings of its key.
		if other, ok := latest[s.Key]; ok {
			ix.note(raw, "is another spelling of %s; the one used last is kept", s.Key)
			if other.UpdatedAt.After(s.UpdatedAt) {
				continue
			}
		}
		latest[s.Key] = s
	}
	if len(latest) == 0 && len(entries) > 0 {
		return nil, fmt.Errorf("%s holds no session that can be read; the first, %s", path, ix.Notes[0])
	}
	ix.Sessions = slices.SortedFunc(maps.Values(latest), func(a, b run.Session) int { return strings.Compare(a.Key, b.Key) })
	return ix, nil
}

func readFile(path string) (data []byte, saved time.Time, err error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, saved, err
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil {
		return nil, saved, err
	} else if info.IsDir() {
		return nil, saved, fmt.Errorf("%s is a folder: name a file in it, such as agents/main/sessions/sessions.json", path)
	}
	data, err = io.ReadAll(io.LimitReader(f, maxIndexBytes+1))
	if len(data) > maxIndexBytes {
		return nil, saved, fmt.Errorf("%s is over the limit of %d MiB", path, maxIndexBytes>>20)
	}
	return []byte(strings.TrimPrefix(string(data), "\uFEFF")), info.ModTime(), err
}

// owner returns the agent whose folder an index is in, or "".
func owner(path string) string {
	path, _ = filepath.Abs(path)
	if parts := strings.Split(path, "/"); len(parts) >= 4 && parts[len(parts)-4] == "agents" && parts[len(parts)-2] == "sessions" {
		return parts[len(parts)-3]
	}
	return ""
}

func (ix *Index) session(raw, agent string, entry gjson.Result, models *model.Catalog) (run.Session, error) {
	if strings.HasPrefix(strings.ToLower(strings.TrimSpace(raw)), "agent:") {
		agent = ""
	}
	key, err := session.Parse(raw, agent)
	if err != nil {
		return run.Session{}, err
	}
	// first returns the first of a field's names, old and new, that has a value.
	first := func(paths ...string) string {
		for _, path := range paths {
			if v := entry.Get(path); v.Type == gjson.Number {
				return v.Raw
			} else if v.Str != "" {
				return strings.TrimSpace(v.Str)
			}
		}
		return ""
	}
	s := run.NewSession(key)
	if s.ID = first("sessionId"); s.ID == "" {
		return s, errors.New("it has no sessionId")
	}
	s.SpawnedBy = first("spawnedBy")
	s.Settings = run.Settings{
		SendPolicy: first("sendPolicy"),
		Reasoning:  first("reasoningLevel"), ResponseUsage: first("responseUsage"), Elevated: first("elevatedLevel"), GroupActivation: first("groupActivation"),
		Last: session.LastRoute{
			To:      first("lastTo", "deliveryContext.to", "delivery.context.to"),
			Account: first("lastAccountId", "deliveryContext.accountId", "delivery.context.accountId"),
			Thread:  first("lastThreadId", "deliveryContext.threadId", "delivery.context.threadId"),
		},
	}
	s.Usage = run.Usage{InputTokens: max(0, entry.Get("inputTokens").Int()), OutputTokens: max(0, entry.Get("outputTokens").Int())}
	if err := s.Check(); err != nil {
		return s, err
	}

	if s.UpdatedAt = time.UnixMilli(max(entry.Get("updatedAt").Int(), 1)); s.UpdatedAt.Year() < 2000 {
		ix.note(raw, "its updatedAt is not a time in milliseconds, so it counts as very old")
	}

	// These change only what is shown, and are not worth losing the session for.
	shown := func(field *string, paths ...string) {
		*field = first(paths...)
		if err := s.Check(); err != nil {
			*field = ""
			ix.note(raw, "its %s is left out: %v", strings.Join(paths, " or "), err)
		}
	}
	shown(&s.Label, "label")
	shown(&s.DisplayName, "displayName", "subject")
	shown(&s.Verbose, "verboseLevel")
	if s.Last.Channel, err = session.ParseChannel(first("lastChannel", "lastProvider", "deliveryContext.channel", "delivery.context.channel")); err != nil {
		s.Last = session.LastRoute{}
		ix.note(raw, "its last route is left out: %v", err)
	}
	if err := s.Thinking.UnmarshalText([]byte(first("thinkingLevel"))); err != nil {
		ix.note(raw, "its thinking level is left out: %v", err)
	}
	if name := first("modelOverride"); name != "" {
		if m, err := models.Find(name); err == nil {
			s.ModelOverride = m.Alias
		} else {
			ix.note(raw, "its model %.80q is not configured, so it uses its agent's", name)
		}
	}
	return s, nil
}

// errCurrent leaves a session as it is.
var errCurrent = errors.New("the stored session is no older")

// Store stores the sessions, and returns how many were new or newer. A session
// that Reins already has keeps its id and transcript.
func (ix *Index) Store(ctx context.Context, db *store.Store) (taken int, err error) {
	for _, from := range ix.Sessions {
		put := func() error {
			blank := from
			blank.UpdatedAt = time.Time{}
			_, err := db.UpdateSession(ctx, blank, func(s *run.Session) error {
				if !from.UpdatedAt.After(s.UpdatedAt) {
					return errCurrent
				}
				s.Label, s.SpawnedBy, s.Settings, s.UpdatedAt = from.Label, from.SpawnedBy, from.Settings, from.UpdatedAt
				return nil
			})
			return err
		}
		if err = put(); run.CodeOf(err) == run.CodeConflict {
			ix.note(from.Key, "its sessionId is taken, so it has a new one")
			from.ID = run.NewID()
			err = put()
		}
		if err == nil {
			taken++
		} else if !errors.Is(err, errCurrent) {
			return taken, err
		}
	}
	return taken, nil
}
