package store

import (
	"encoding/json"
	"strings"
	"time"

	"reins/internal/core/run"
)

// normalizeArgs replaces what PostgreSQL refuses in text, so that looking up a
// strange name finds nothing, as it does on SQLite.
func normalizeArgs(args []any) []any {
	for i, arg := range args {
		switch v := arg.(type) {
		case string:
			if clean := strings.ReplaceAll(strings.ToValidUTF8(v, "\uFFFD"), "\x00", "\uFFFD"); clean != v {
				args[i] = clean
			}
		case []byte:
			if v == nil {
				args[i] = []byte{} // not NULL
			}
		case time.Time:
			args[i] = int64(0)
			if !v.IsZero() {
				args[i] = v.UnixMilli()
			}
		}
	}
	return args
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

// encode panics on a value that is not valid JSON, so that nothing unreadable is stored.
// write.apply recovers.
func encode(v any) string { return string(run.JSON(v)) }

// encodeSettings is encode for what a user has chosen. It refuses a value that could not be read back.
func encodeSettings[T any](v T) (string, error) {
	text, err := json.Marshal(v)
	if err == nil {
		err = json.Unmarshal(text, new(T))
	}
	if err != nil {
		return "", run.Errorf(run.CodeInvalid, "a value is out of range: %s", run.OneLine(err.Error(), 200))
	}
	return encode(v), nil
}
