// Package extreme makes values for seeded property tests. It fills any type by reflection, so a
// test covers a field that is added later.
package extreme

import (
	"encoding"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"time"
)

// Value is an extreme value, for the fields of its own kind.
type Value struct {
	Name string
	V    any
}

// Values returns the extreme values. The last is nil, which leaves fields of every kind absent.
func Values() []Value {
	noise := make([]byte, 6300)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // it never fails
	long := base64.RawURLEncoding.EncodeToString(noise)
	const depth = 10_000 // the most that package json reads
	return []Value{
		{"NUL", "a\x00b"},
		{"invalid UTF-8", "a\xff\xed\xa0\x80b"},
		{"quotes and line breaks", "'\"\\u0000%?<\n\u2028\U0010ffff"},
		{"text too long for an index", long[:3000]},
		{"text too long for a notification", long},
		{"the largest integer", int64(math.MaxInt64)},
		{"the smallest integer", int64(math.MinInt64)},
		{"a large integer", int64(1 << 60)},
		{"one, or a nanosecond", int64(1)},
		{"2400000 hours", int64(2_400_000 * time.Hour)},
		{"the largest float", math.MaxFloat64},
		{"the lowest float", -math.MaxFloat64},
		{"the smallest float", math.SmallestNonzeroFloat64},
		{"a large float", 1e30},
		{"NaN", math.NaN()},
		{"infinity", math.Inf(1)},
		{"year 1", time.Date(1, 1, 1, 0, 0, 1, 0, time.UTC)},
		{"year -1", time.Date(-1, 1, 1, 0, 0, 0, 0, time.UTC)},
		{"year 9999", time.Date(9999, 12, 31, 23, 59, 59, 999e6, time.UTC)},
		{"year 10000", time.Date(10_000, 1, 1, 0, 0, 0, 0, time.UTC)},
		{"a year too late for milliseconds", time.Date(300_000_000, 1, 1, 0, 0, 0, 0, time.UTC)},
		{"odd escapes in JSON", json.RawMessage(`{"\u0000":"\ud800 \udc00\u0000","n":1e999}`)},
		{"invalid UTF-8 in JSON", json.RawMessage("{\"a\":\"\xff\"}")},
		{"malformed JSON", json.RawMessage(`{"a":`)},
		{"null", json.RawMessage(`null`)},
		{"deep JSON", json.RawMessage(strings.Repeat("[", depth) + strings.Repeat("]", depth))},
		{"binary data", []byte{0, 0xff, '\\', 'x'}},
		{"empty", Empty{}},
		{"absent", nil},
	}
}

// Empty stands for a list or a map with no items, and for a pointer to a zero value.
type Empty struct{}

// Generator fills values. Each field that suits Value gets it with the probability Share, and all
// other fields get ordinary values. No two texts that it makes are equal, unless they are empty.
type Generator struct {
	Rand  *rand.Rand
	Value Value
	Share float64
	// Used counts the fields that were given Value.
	Used int

	texts int
}

// Make returns a filled T. It leaves out the fields that JSON does.
func Make[T any](g *Generator) T {
	var v T
	g.fill(reflect.ValueOf(&v).Elem())
	return v
}

// Text returns an ordinary text.
func (g *Generator) Text() string {
	g.texts++
	return fmt.Sprintf("t%d", g.texts)
}

var (
	timeType  = reflect.TypeFor[time.Time]()
	rawType   = reflect.TypeFor[json.RawMessage]()
	bytesType = reflect.TypeFor[[]byte]()
)

func (g *Generator) fill(v reflect.Value) {
	if g.suits(v) && g.Rand.Float64() < g.Share {
		g.Used++
		g.setExtreme(v)
		return
	}
	switch t := v.Type(); {
	case t == timeType:
		v.Set(reflect.ValueOf(time.UnixMilli(4e12 + g.Rand.Int64N(1e9))))
	case t == rawType, t == bytesType:
		v.SetBytes([]byte(`{"a":"` + g.Text() + `"}`))
	case v.Kind() == reflect.String:
		if _, isChoice := reflect.TypeAssert[encoding.TextUnmarshaler](v.Addr()); !isChoice {
			v.SetString(g.Text())
		}
	case v.Kind() == reflect.Bool:
		v.SetBool(g.Rand.IntN(2) == 0)
	case v.CanInt():
		v.SetInt(1 + g.Rand.Int64N(1000))
	case v.CanUint():
		v.SetUint(g.Rand.Uint64N(100))
	case v.CanFloat():
		v.SetFloat(g.Rand.Float64())
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(t.Elem()))
		g.fill(v.Elem())
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(t, 1, 1))
		g.fill(v.Index(0))
	case v.Kind() == reflect.Map:
		item := reflect.New(t.Elem()).Elem()
		g.fill(item)
		key := reflect.New(t.Key()).Elem()
		g.fill(key)
		v.Set(reflect.MakeMap(t))
		v.SetMapIndex(key, item)
	case v.Kind() == reflect.Struct:
		for i := range t.NumField() {
			if f := t.Field(i); f.IsExported() && f.Tag.Get("json") != "-" {
				g.fill(v.Field(i))
			}
		}
	}
}

func (g *Generator) suits(v reflect.Value) bool {
	switch g.Value.V.(type) {
	case nil:
		return v.Kind() != reflect.Struct || v.Type() == timeType
	case Empty:
		return v.Kind() == reflect.Slice || v.Kind() == reflect.Map || v.Kind() == reflect.Pointer
	case string:
		return v.Kind() == reflect.String
	case int64:
		return v.CanInt()
	case float64:
		return v.CanFloat()
	}
	return v.Type() == reflect.TypeOf(g.Value.V)
}

func (g *Generator) setExtreme(v reflect.Value) {
	switch x := g.Value.V.(type) {
	case nil:
	case Empty:
		switch v.Kind() {
		case reflect.Slice:
			v.Set(reflect.MakeSlice(v.Type(), 0, 0))
		case reflect.Map:
			v.Set(reflect.MakeMap(v.Type()))
		default:
			v.Set(reflect.New(v.Type().Elem()))
		}
	case string:
		v.SetString(g.Text() + x)
	default:
		v.Set(reflect.ValueOf(x).Convert(v.Type()))
	}
}
