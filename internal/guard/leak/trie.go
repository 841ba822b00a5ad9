package leak

// trie is a set of byte strings. Children are kept as sibling lists, which
// costs 24 bytes a node where a table would cost a kilobyte; only the root,
// where a scan spends nearly all its time, has a table.
type trie struct {
	first [256]int32
	nodes []node // nodes[0] is the root, so 0 also means "none"
}

type node struct {
	child, sibling int32
	fallback       int32 // the longest proper suffix that is also a node
	value          int32 // not 0 where a string ends
	depth          int32
	label          byte
}

func newTrie() *trie { return &trie{nodes: make([]node, 1)} }

func (t *trie) child(n int32, c byte) int32 {
	if n == 0 {
		return t.first[c]
	}
	for n = t.nodes[n].child; n != 0 && t.nodes[n].label != c; {
		n = t.nodes[n].sibling
	}
	return n
}

func (t *trie) add(s string, value int) {
	var n int32
	for _, c := range []byte(s) {
		next := t.child(n, c)
		if next == 0 {
			next = int32(len(t.nodes))
			t.nodes = append(t.nodes, node{label: c, sibling: t.nodes[n].child})
			t.nodes[n].child = next
			if n == 0 {
				t.first[c] = next
			}
		}
		n = next
	}
	t.nodes[n].value = int32(value)
}

// link turns the trie into an Aho-Corasick automaton, which next requires. A node without a value
// inherits the value of its fallback.
func (t *trie) link() {
	for queue := []int32{0}; len(queue) > 0; queue = queue[1:] {
		parent := queue[0]
		for n := t.nodes[parent].child; n != 0; n = t.nodes[n].sibling {
			queue = append(queue, n)
			child := &t.nodes[n]
			child.depth = t.nodes[parent].depth + 1
			if parent != 0 {
				child.fallback = t.next(t.nodes[parent].fallback, child.label)
			}
			if child.value == 0 {
				child.value = t.nodes[child.fallback].value
			}
		}
	}
}

// next returns the node of the longest suffix of n's string followed by c.
func (t *trie) next(n int32, c byte) int32 {
	for ; n != 0; n = t.nodes[n].fallback {
		if child := t.child(n, c); child != 0 {
			return child
		}
	}
	return t.first[c]
}

// matchesStart reports whether text begins with one of the trie's strings.
func (t *trie) matchesStart(text []byte) bool {
	var at int32
	for _, c := range text {
		at = t.child(at, c)
		if at == 0 || t.nodes[at].value != 0 {
			return at != 0
		}
	}
	return false
}
