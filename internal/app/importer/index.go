package importer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"reins/internal/base/plaintext"
	"reins/internal/core/run"
	"reins/internal/core/session"
	"reins/internal/core/store"
	"reins/internal/model"
)

const maxIndexBytes = 256 << 20

// Index holds the sessions of a sessions.json, or of the SQLite table that replaced that file.
type Index struct {
	Sessions []run.Session
	// Notes say what could not be mapped.
	Notes []string
}

// indexedSession is a session with its entry in the source's index, and its transcript if it has
// one.
type indexedSession struct {
	run.Session
	entry      gjson.Result
	transcript recordStream
}

func (ix *Index) addNote(key, format string, args ...any) {
	ix.Notes = append(ix.Notes, fmt.Sprintf("%.100q: ", key)+fmt.Sprintf(format, args...))
}

// ReadIndex reads a sessions.json. It skips an invalid entry with a note, and fails only if no
// entry is valid.
func ReadIndex(path string, models *model.Catalog) (*Index, error) {
	entries, modTime, err := readEntries(path)
	if err != nil {
		return nil, err
	}
	ix := &Index{}
	for _, s := range ix.parseEntries(entries, agentOfIndex(path), modTime, models) {
		ix.Sessions = append(ix.Sessions, s.Session)
	}
	if len(ix.Sessions) == 0 && len(entries) > 0 {
		return nil, fmt.Errorf("%s holds no session that can be read; the first, %s", path, ix.Notes[0])
	}
	return ix, nil
}

func readEntries(path string) (entries map[string]json.RawMessage, modTime time.Time, err error) {
	text, err := plaintext.ReadFile(path, maxIndexBytes)
	if err != nil {
		return nil, modTime, err
	}
	data := []byte(text)
	if len(data) <= maxTreeBytes && !json.Valid(data) {
		if edited, err := parseTree(path, data); err == nil { // a hand-edited file may be JSON5
			data = run.JSON(edited)
		}
	}
	if err := run.Decode(data, &entries); err != nil || entries == nil {
		return nil, modTime, fmt.Errorf("%s is not a sessions.json: %w", path, cmp.Or(err, errors.New("it holds null")))
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, modTime, err
	}
	return entries, info.ModTime(), nil
}

// parseEntries converts an agent's index entries to sessions, sorted by key.
func (ix *Index) parseEntries(entries map[string]json.RawMessage, agent string, modTime time.Time, models *model.Catalog) []*indexedSession {
	latest := map[string]*indexedSession{}
	for _, raw := range slices.Sorted(maps.Keys(entries)) {
		entry := gjson.ParseBytes(entries[raw])
		s, err := ix.parseEntry(raw, agent, entry, models)
		if err != nil {
			ix.addNote(raw, "left out: %v", err)
			continue
		}
		// Replace a future time, which would win over every later change in Reins at each repeated
		// import.
		if now := time.Now(); s.UpdatedAt.After(now) {
			s.UpdatedAt = time.UnixMilli(min(modTime.UnixMilli(), now.UnixMilli()))
		}
		s.CreatedAt = s.UpdatedAt
		// A session can appear twice, under two spellings of its key.
		if other, ok := latest[s.Key]; ok {
			ix.addNote(raw, "is another spelling of %s; the one used last is kept", s.Key)
			if other.UpdatedAt.After(s.UpdatedAt) {
				continue
			}
		}
		latest[s.Key] = &indexedSession{Session: s, entry: entry}
	}
	return slices.SortedFunc(maps.Values(latest), func(a, b *indexedSession) int { return strings.Compare(a.Key, b.Key) })
}

// agentOfIndex returns the agent in a path of the form agents/<agent>/sessions/<file>, or "".
func agentOfIndex(path string) string {
	path, _ = filepath.Abs(path)
	if parts := strings.Split(path, "/"); len(parts) >= 4 && parts[len(parts)-4] == "agents" && parts[len(parts)-2] == "sessions" {
		return parts[len(parts)-3]
	}
	return ""
}

func (ix *Index) parseEntry(raw, agent string, entry gjson.Result, models *model.Catalog) (run.Session, error) {
	if strings.HasPrefix(strings.ToLower(strings.TrimSpace(raw)), "agent:") {
		agent = ""
	}
	key, err := session.Parse(raw, agent)
	if err != nil {
		return run.Session{}, err
	}
	// first returns the first value that is set. A field's name differs between versions of the
	// source.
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
	s.ID = first("sessionId")
	if s.ID == "" {
		return s, errors.New("it has no sessionId")
	}
	s.SpawnedBy = first("spawnedBy")
	s.Settings = run.Settings{
		SendPolicy: first("sendPolicy"), Reasoning: first("reasoningLevel"), ResponseUsage: first("responseUsage"),
		Elevated: first("elevatedLevel"), GroupActivation: first("groupActivation"),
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

	s.UpdatedAt = time.UnixMilli(max(entry.Get("updatedAt").Int(), 1))
	if s.UpdatedAt.Year() < 2000 {
		ix.addNote(raw, "its updatedAt is not a time in milliseconds, so it counts as very old")
	}

	// These fields only affect display, so an invalid value is dropped and the session is kept.
	setOptional := func(field *string, paths ...string) {
		*field = first(paths...)
		if err := s.Check(); err != nil {
			*field = ""
			ix.addNote(raw, "its %s is left out: %v", strings.Join(paths, " or "), err)
		}
	}
	setOptional(&s.Label, "label")
	setOptional(&s.DisplayName, "displayName", "subject")
	setOptional(&s.Verbose, "verboseLevel")
	s.Last.Channel, err = session.ParseChannel(first("lastChannel", "lastProvider", "deliveryContext.channel", "delivery.context.channel"))
	if err != nil {
		s.Last = session.LastRoute{}
		ix.addNote(raw, "its last route is left out: %v", err)
	}
	if err := s.Thinking.UnmarshalText([]byte(first("thinkingLevel"))); err != nil {
		ix.addNote(raw, "its thinking level is left out: %v", err)
	}
	if name := first("modelOverride"); name != "" {
		if m, err := models.Find(strings.TrimPrefix(first("providerOverride")+"/"+name, "/")); err == nil {
			s.ModelOverride = m.Alias
		} else if m, err := models.Find(name); err == nil {
			s.ModelOverride = m.Alias
		} else {
			ix.addNote(raw, "its model %.80q is not configured, so it uses its agent's", name)
		}
	}
	return s, nil
}

// errUpToDate aborts the update of a session whose stored version is at least as new.
var errUpToDate = errors.New("the stored session is no older")

// Store stores the sessions, and returns how many were new or newer. A session
// that Reins already has keeps its id and transcript.
func (ix *Index) Store(ctx context.Context, db *store.Store) (stored int, err error) {
	for _, from := range ix.Sessions {
		if err := ix.put(ctx, db, from); err == nil {
			stored++
		} else if !errors.Is(err, errUpToDate) {
			return stored, err
		}
	}
	return stored, nil
}

func (ix *Index) put(ctx context.Context, db *store.Store, from run.Session) error {
	blank := from
	blank.UpdatedAt = time.Time{}
	_, err := db.UpdateSession(ctx, blank, func(s *run.Session) error {
		if !from.UpdatedAt.After(s.UpdatedAt) {
			return errUpToDate
		}
		s.Label = from.Label
		s.SpawnedBy = from.SpawnedBy
		s.Settings = from.Settings
		s.UpdatedAt = from.UpdatedAt
		return nil
	})
	if run.CodeOf(err) == run.CodeConflict {
		ix.addNote(from.Key, "its sessionId is taken, so it has a new one")
		from.ID = run.NewID()
		return ix.put(ctx, db, from)
	}
	return err
}
