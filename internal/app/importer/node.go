package importer

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/titanous/json5"

	"reins/internal/base/plaintext"
	"reins/internal/core/run"
)

const (
	maxTreeBytes = 16 << 20
	maxIncludes  = 200
	includeKey   = "$include"
)

// node is a value in a JSON5 document. It records whether it has been read, so that the report can
// list the settings that were not imported. A nil node is an absent or null value, and the
// accessors accept it.
type node struct {
	path  string
	value any // a string, a bool, or a json5.Number with its original digits
	keys  map[string]*node
	items []*node
	read  bool
}

func readTree(path string) (*node, error) {
	data, err := plaintext.ReadBytes(path, maxTreeBytes)
	if err != nil {
		return nil, err
	}
	return parseTree(path, data)
}

func parseTree(name string, data []byte) (*node, error) {
	text, err := plaintext.Decode(name, data)
	if err != nil {
		return nil, err
	} else if run.TooDeep([]byte(text)) {
		return nil, fmt.Errorf("%s: brackets are nested over %d deep", name, run.MaxJSONDepth)
	}
	// Parse twice: only Unmarshal rejects text after the value, and only a Decoder keeps a number's
	// digits.
	var v any
	err = json5.Unmarshal([]byte(text+"\n"), &v)
	if err == nil {
		d := json5.NewDecoder(strings.NewReader(text + "\n"))
		d.UseNumber()
		err = d.Decode(&v)
	}
	if e, ok := errors.AsType[*json5.SyntaxError](err); ok {
		line := 1 + strings.Count(text[:min(len(text), max(0, int(e.Offset)-1))], "\n")
		return nil, fmt.Errorf("%s:%d: not valid JSON5: %w", name, line, err)
	} else if err != nil {
		return nil, fmt.Errorf("%s: not valid JSON5: %w", name, err)
	}
	if n := newNode(v); n != nil {
		return n, nil
	}
	return nil, fmt.Errorf("%s holds null", name)
}

func newNode(v any) *node {
	switch v := v.(type) {
	case nil:
		return nil
	case float64: // NaN or Infinity, which JSON has no number for
		return &node{value: fmt.Sprint(v)}
	case map[string]any:
		n := &node{keys: map[string]*node{}}
		for key, member := range v {
			if member != nil {
				n.keys[key] = newNode(member)
			}
		}
		return n
	case []any:
		n := &node{items: []*node{}}
		for _, item := range v {
			if item != nil {
				n.items = append(n.items, newNode(item))
			}
		}
		return n
	}
	return &node{value: v}
}

// includer replaces each $include with the content of the files that it names.
type includer struct {
	locate func(path, base string) string
	files  []string // all that were read
}

// read parses a file and expands its includes. chain lists the files that included it, to detect
// cycles.
func (in *includer) read(path string, chain []string) (*node, error) {
	in.files = append(in.files, path)
	if slices.Contains(chain, path) {
		return nil, fmt.Errorf("%s includes itself", path)
	} else if len(in.files) > maxIncludes {
		return nil, fmt.Errorf("%s: over %d files are included", path, maxIncludes)
	}
	n, err := readTree(path)
	if err != nil {
		return nil, err
	}
	return in.expand(n, append(slices.Clip(chain), path))
}

func (in *includer) expand(n *node, chain []string) (_ *node, err error) {
	for i, item := range n.items {
		n.items[i], err = in.expand(item, chain)
		if err != nil {
			return nil, err
		}
	}
	for key, member := range n.members() {
		n.keys[key], err = in.expand(member, chain)
		if err != nil {
			return nil, err
		}
	}
	var included *node
	for _, name := range n.keys[includeKey].list() {
		from := chain[len(chain)-1]
		part, err := in.read(in.locate(name.text(), filepath.Dir(from)), chain)
		if err != nil {
			return nil, fmt.Errorf("%s: %s: %w", from, includeKey, err)
		}
		included = merge(included, part)
	}
	delete(n.keys, includeKey)
	if included != nil && len(n.keys) == 0 {
		return included, nil
	}
	return merge(included, n), nil
}

// merge joins lists, merges objects, and otherwise takes the later value.
func merge(a, b *node) *node {
	switch {
	case a == nil:
	case a.items != nil && b.items != nil:
		b.items = append(a.items, b.items...)
	case a.keys != nil && b.keys != nil:
		for key, later := range b.keys {
			a.keys[key] = merge(a.keys[key], later)
		}
		return a
	}
	return b
}

// setPaths sets the dotted path of a node and of all its descendants.
func (n *node) setPaths(path string) {
	n.path = path
	for key, member := range n.keys {
		member.setPaths(strings.TrimPrefix(path+"."+run.Clip(key, 80), "."))
	}
	for i, item := range n.items {
		item.setPaths(path + "." + strconv.Itoa(i))
	}
}

// at returns the value at the first of the dotted paths that exists, or nil.
func (n *node) at(paths ...string) *node {
	for _, path := range paths {
		found := n
		for key := range strings.SplitSeq(path, ".") {
			found = found.key(key)
		}
		if found != nil {
			return found
		}
	}
	return nil
}

func (n *node) key(name string) *node {
	if n == nil {
		return nil
	}
	return n.keys[name]
}

// members iterates over an object in sorted key order.
func (n *node) members() iter.Seq2[string, *node] {
	return func(yield func(string, *node) bool) {
		if n == nil {
			return
		}
		for _, key := range slices.Sorted(maps.Keys(n.keys)) {
			if !yield(key, n.keys[key]) {
				return
			}
		}
	}
}

// list returns a list's items. It treats any other value as a list of one item.
func (n *node) list() []*node {
	switch {
	case n == nil:
		return nil
	case n.items != nil:
		return n.items
	}
	return []*node{n}
}

// peek is like text, but does not mark the node as read.
func (n *node) peek() string {
	if n == nil || n.value == nil {
		return ""
	}
	return strings.TrimSpace(fmt.Sprint(n.value))
}

// text returns a string, number or boolean as text, and marks the node as read. Any other value
// gives "" and stays unread.
func (n *node) text() string {
	if n != nil && n.value != nil {
		n.read = true
	}
	return n.peek()
}

func (n *node) texts() (texts []string) {
	for _, item := range n.list() {
		texts = append(texts, item.text())
	}
	return texts
}

// number returns a number from 0 to 1e9, and marks the node as read. Any other value gives 0 and
// stays unread.
func (n *node) number() float64 {
	if v, err := strconv.ParseFloat(n.peek(), 64); err == nil && v >= 0 && v <= 1e9 {
		n.read = true
		return v
	}
	return 0
}

func (n *node) isFalse() bool { return strings.EqualFold(n.text(), "false") }

// markRead marks a node and its descendants as read, for settings that need no note or already have
// one.
func (n *node) markRead() {
	if n != nil {
		n.read = true
		for _, child := range n.children() {
			child.markRead()
		}
	}
}

func (n *node) children() []*node {
	if n == nil {
		return nil
	}
	children := slices.Clone(n.items)
	for _, member := range n.members() {
		children = append(children, member)
	}
	return children
}

// unread returns the paths of the largest non-empty subtrees in which nothing was read, and reports
// whether anything under n was read.
func (n *node) unread() (paths []string, anyRead bool) {
	if n.value != nil && !n.read {
		return []string{n.path}, false
	}
	anyRead = n.read
	for _, child := range n.children() {
		below, read := child.unread()
		paths, anyRead = append(paths, below...), anyRead || read
	}
	if !anyRead && len(paths) > 1 {
		paths = []string{n.path}
	}
	return paths, anyRead
}

// MarshalJSON implements json.Marshaler.
func (n *node) MarshalJSON() ([]byte, error) {
	switch number, _ := n.value.(json5.Number); {
	case json.Valid([]byte(number)): // a number that is not valid JSON, such as +15550100001, becomes a string
		return []byte(strings.TrimSuffix(string(number), ".0")), nil
	case n.keys != nil:
		return json.Marshal(n.keys)
	case n.items != nil:
		return json.Marshal(n.items)
	}
	return json.Marshal(n.value)
}
