package store

import (
	"encoding/json"
	"reflect"
	"strings"
	"time"

	"reins/internal/core/run"
)

// normalizeArgs replaces what PostgreSQL refuses in text, so that looking up a
// strange name finds nothing, as it does on SQLite.
func normalizeArgs(args []any) []any {
	for i, arg := range args {
		switch v := arg.(type) {
		case []byte:
			if v == nil {
				args[i] = []byte{} // not NULL
			}
		case time.Time:
			args[i] = toMillis(v)
		default:
			if text := reflect.ValueOf(arg); text.Kind() == reflect.String { // a string, or a named type of one
				if clean := columnText(text.String()); clean != text.String() {
					args[i] = clean
				}
			}
		}
	}
	return args
}

// storable returns a write's arguments. It refuses a time that JSON cannot express, because that
// would fail every answer that lists its row.
func storable(args []any) []any {
	for _, arg := range args {
		if t, ok := arg.(time.Time); ok && (t.UTC().Year() < 0 || t.UTC().Year() > 9999) {
			panic(outOfRange("a time must be between the years 0 and 9999"))
		}
	}
	return args
}

// refusal is the error for a value that could not be read back. Inside a write, a function with no
// error to return panics with it, and write.apply recovers.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

func outOfRange(reason string) refusal {
	return refusal{run.Errorf(run.CodeInvalid, "a value is out of range: %s", run.OneLine(reason, 200))}
}

// columnText is text as a column holds it: U+FFFD replaces NUL, and whatever is not UTF-8.
func columnText(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", "\uFFFD")
}

// toMillis is a time as it is stored, where 0 means none.
func toMillis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

// bit is a boolean as it is stored.
func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}

// flag scans a boolean, or an integer that stands for one.
type flag struct{ set *bool }

func (f flag) Scan(src any) error {
	*f.set = src != nil && src != false && src != int64(0)
	return nil
}

// millis scans a time column, in which 0 means none.
type millis struct{ t *time.Time }

func (m millis) Scan(src any) error {
	if ms, _ := src.(int64); ms != 0 {
		*m.t = time.UnixMilli(ms)
	}
	return nil
}

// jsonColumn scans a JSON column. It never fails, so that one damaged row cannot fail a whole list.
type jsonColumn struct {
	into any
	// size, if set, is increased by the column's length.
	size *int
	// onDamage, if set, is called if the column cannot be decoded. into keeps what could be read.
	onDamage func(error)
}

func (c jsonColumn) Scan(src any) error {
	var text []byte
	switch v := src.(type) {
	case nil:
		return nil
	case string:
		text = []byte(v)
	case []byte:
		text = v
	}
	if c.size != nil {
		*c.size += len(text)
	}
	if err := json.Unmarshal(text, c.into); err != nil && c.onDamage != nil {
		c.onDamage(err)
	}
	return nil
}

// rawColumn scans JSON that passes through unread. Damaged JSON becomes an empty object.
func rawColumn(into *json.RawMessage) jsonColumn {
	return jsonColumn{into: into, onDamage: func(error) { *into = json.RawMessage(`{}`) }}
}

// maxJSONDepth is the deepest nesting that package json reads. It writes deeper.
const maxJSONDepth = 10_000

// encode panics with a refusal for a value that has no readable JSON, so it is only for use inside a write.
func encode(v any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		panic(outOfRange(err.Error()))
	}
	encoded := strings.TrimSuffix(text.String(), "\n")
	if strings.Count(encoded, "[")+strings.Count(encoded, "{") > maxJSONDepth && !json.Valid([]byte(encoded)) {
		panic(outOfRange("its JSON is nested too deeply"))
	}
	return encoded
}

// encodeSettings is encode for what a user has chosen. It refuses a value that could not be read back.
func encodeSettings[T any](v T) (string, error) {
	text, err := json.Marshal(v)
	if err == nil {
		err = json.Unmarshal(text, new(T))
	}
	if err != nil {
		return "", outOfRange(err.Error())
	}
	return encode(v), nil
}
