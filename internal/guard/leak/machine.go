package leak

const (
	// A prefix shorter than shortPrefix occurs by chance in megabytes of base64, so it is ignored
	// after blobBytes consecutive base64 characters.
	shortPrefix = 6
	blobBytes   = 64

	maxSeparators = 16 // between a key's name and the key

	// maxCandidates is more than can be open at once, even in a text that consists only of
	// prefixes.
	maxCandidates = 32
)

// machine is the state machine of one scan. It does bounded work for each byte, and keeps none of
// the text.
type machine struct {
	*tries
	pos    int    // how many bytes it has read
	found  []span // in order and disjoint
	secret int32  // the current node in the trie of secrets
	before context
	tail   class // the bytes that would extend the key just found
	pem    pem
	open   int // how many candidates are in use
	cands  [maxCandidates]candidate
}

// candidate is a partial match of a well-known key format.
type candidate struct {
	start   int
	format  *format // nil until the whole prefix has been read
	node    int32   // the current node in the trie of prefixes
	length  uint8   // of the body so far
	skipped uint8   // separators
	seen    class
	inBlob  bool
}

func find[T string | []byte](s *Scanner, text T) []span {
	m := machine{tries: s.tries.Load()}
	feed(&m, text)
	return m.found
}

// feed advances the machine over text, and adds the findings to m.found.
func feed[T string | []byte](m *machine, text T) {
	sieved := 0 // the prefilter has already examined the text before this index
	for i := 0; i < len(text); i++ {
		idle := m.secret == 0 && m.open == 0 && m.tail == 0 && !m.pem.open
		if idle && i >= sieved {
			n := skip(m.sieve, text[i:])
			if n > blobBytes { // the lookbehind needs only the last blobBytes bytes
				m.before = context{}
			}
			for j := i + max(0, n-blobBytes); j < i+n; j++ {
				m.before.read(text[j])
			}
			i += n
			m.pos += n
			sieved = i + gram
		}
		c := text[i]
		m.pos++
		m.secret = m.secrets.next(m.secret, c)
		if m.secret != 0 {
			if n := m.secrets.nodes[m.secret].value; n != 0 {
				m.cover(m.pos-int(n), configuredSecret)
			}
		}
		if m.tail.has(c) {
			m.cover(m.pos-2, "") // overlaps the key, and so takes its kind
		} else {
			m.tail = 0
		}
		if m.pem.open && m.pem.read(c) {
			m.coverPEM()
		}
		if m.prefixes.first[c] != 0 && m.before.allows(c) {
			m.push(candidate{start: m.pos - 1, inBlob: m.before.blob >= blobBytes})
		}
		if m.open > 0 {
			m.advance(c)
		}
		m.before.read(c)
		if n := len(m.found); n > 0 && m.found[n-1].end == m.pos {
			// After redaction, the next byte follows a marker. Treating it so here ensures that a
			// second scan finds nothing new.
			m.before = context{}
		}
	}
}

// addFinding records a finding from start through the byte just read.
func (m *machine) cover(start int, kind Kind) {
	m.found = merge(m.found, span{start, m.pos, kind})
}

func (m *machine) coverPEM() {
	m.cover(m.pem.from, privateKey)
	m.pem.from = m.pos - 1
}

func (m *machine) push(k candidate) {
	if m.open < len(m.cands) {
		m.cands[m.open] = k
		m.open++
	}
}

// advance feeds c to each candidate, and drops the candidates that have matched or failed.
func (m *machine) advance(c byte) {
	waiting := m.open
	kept := 0
	for i := 0; i < m.open; i++ {
		k := &m.cands[i]
		// A candidate that readPrefix has just pushed starts at the next byte, so it is kept
		// without reading c.
		if i >= waiting || k.format == nil && m.readPrefix(k, c) || k.format != nil && m.readBody(k, c) {
			m.cands[kept] = *k
			kept++
		}
	}
	m.open = kept
}

// readPrefix feeds c to a candidate in its prefix, and reports whether a longer prefix may still
// match. One prefix can be the start of another, so each complete prefix pushes a separate
// candidate for its body.
func (m *machine) readPrefix(k *candidate, c byte) bool {
	k.node = m.prefixes.child(k.node, c)
	if k.node == 0 {
		return false
	}
	n := m.prefixes.nodes[k.node]
	if n.value == 0 || k.inBlob && m.pos-k.start < shortPrefix {
		return true
	}
	switch f := &formats[n.value-1]; f.role {
	case keyStart:
		m.push(candidate{start: k.start, format: f})
	case keyName:
		m.push(candidate{start: m.pos, format: f})
	case pemHeader:
		m.pem = pem{open: true, from: k.start}
	case pemFooter:
		if m.pem.open && m.pem.proven {
			m.coverPEM()
		}
		m.pem = pem{}
	}
	return n.child != 0
}

// readBody feeds c to a candidate in its body, and reports whether the candidate is still
// undecided.
func (m *machine) readBody(k *candidate, c byte) bool {
	f := k.format
	if f.role == keyName && k.length == 0 && separator.has(c) {
		k.start = m.pos
		k.skipped++
		return k.skipped <= maxSeparators
	}
	if !f.body.has(c) || f.role == keyName && k.skipped == 0 {
		return false
	}
	k.seen |= classes[c]
	k.length++
	if int(k.length) < f.length {
		return true
	}
	if f.needs == 0 || k.seen&f.needs != 0 {
		m.cover(k.start, f.kind)
		m.tail |= f.body
	}
	return false
}

// settled returns the position before which no new finding can begin.
func (m *machine) settled() int {
	pos := m.pos - int(m.secrets.nodes[m.secret].depth)
	for _, k := range m.cands[:m.open] {
		pos = min(pos, k.start)
	}
	if m.pem.open {
		pos = min(pos, m.pem.from)
	}
	return pos
}

// lookbehind is what a scan remembers about the bytes before the current one.
type context struct {
	last byte
	lead byte // the last byte that was not a letter or digit
	word int  // how many letters and digits have followed lead
	blob int  // how many bytes in a row could be base64
}

func (x *context) read(c byte) {
	x.last = c
	x.word++
	x.blob++
	if !alnum.has(c) {
		x.lead = c
		x.word = 0
		if !(dash | plusSlash).has(c) {
			x.blob = 0
		}
	}
}

// allowsPrefix reports whether a key's prefix may begin here with c: at the start of a word, so
// that "task-ant-…" is not a key, or directly after an escape sequence.
func (x *context) allows(c byte) bool {
	switch {
	case c == ':':
		return digit.has(x.last)
	case c == '-' || x.word == 0:
		return true
	}
	switch x.lead {
	case '\\': // \n, \x1b, \u003c
		return x.word == 1 || x.word == 3 || x.word == 5
	case '%': // %20
		return x.word == 2
	case '[', ';': // a terminal's colour code
		return x.word <= 3 && x.last == 'm'
	}
	return false
}
