package leak

import "encoding/binary"

const (
	// A prefix shorter than shortPrefix occurs by chance in megabytes of base64, so it is ignored
	// after blobBytes consecutive base64 characters.
	shortPrefix = 6
	blobBytes   = 64

	maxBodyBytes  = 64 // no format's length is greater
	maxSeparators = 16 // between a key's name and the key

	// maxCandidates is more than can be open at once, even in a text that consists only of
	// prefixes.
	maxCandidates = 32
)

// machine is the state machine of one scan. It does bounded work for each byte, and keeps only a few
// bytes of the text.
type machine struct {
	*patternSet
	pos        int    // how many bytes it has read
	found      []span // in order and disjoint
	secret     int32  // the current node in the trie of secrets
	before     lookbehind
	tail       charClass // the bytes that would extend the key just found
	pem        pem
	url        authority
	recent     [maxBodyBytes]byte // a ring, indexed by pos, that holds the body of every candidate
	open       int                // how many candidates are in use
	candidates [maxCandidates]candidate
}

// candidate is a partial match of a well-known key format.
type candidate struct {
	start      int
	format     *format // nil until the whole prefix has been read
	node       int32   // the current node in the trie of prefixes
	length     uint8   // of the body so far
	skipped    uint8   // separators
	seen       charClass
	inBlob     bool
	afterDigit bool
}

func find[T string | []byte](s *Scanner, text T) []span {
	m := machine{patternSet: s.patterns.Load()}
	feed(&m, text)
	return m.found
}

// feed advances the machine over text, and adds the findings to m.found.
func feed[T string | []byte](m *machine, text T) {
	filtered := 0 // the prefilter has already examined the text before this index
	for i := 0; i < len(text); i++ {
		idle := m.secret == 0 && m.open == 0 && m.tail == 0 && !m.pem.open && m.url.part == outsideURL
		if idle && i >= filtered {
			n := skip(m.prefilter, text[i:])
			for m.secrets.first[':'] == 0 && startsPlainURL(text[i+n:]) {
				n += 1 + skip(m.prefilter, text[i+n+1:])
			}
			if n > blobBytes { // the lookbehind needs only the last blobBytes bytes
				m.before = lookbehind{}
			}
			for j := i + max(0, n-blobBytes); j < i+n; j++ {
				m.before.read(text[j])
			}
			i += n
			m.pos += n
			filtered = i + gramBytes
		}
		c := text[i]
		m.recent[uint(m.pos)%maxBodyBytes] = c
		m.pos++
		if m.url.part != outsideURL {
			if end := m.url.read(c, m.pos); end != 0 {
				m.found = merge(m.found, span{m.url.from, end, urlPassword})
			}
		}
		m.secret = m.secrets.next(m.secret, c)
		if m.secret != 0 {
			if n := m.secrets.nodes[m.secret].value; n != 0 {
				m.addFinding(m.pos-int(n), configuredSecret)
			}
		}
		if m.tail.has(c) {
			m.addFinding(m.pos-2, "") // overlaps the key, and so takes its kind
		} else {
			m.tail = 0
		}
		if m.pem.open && m.pem.read(c) {
			m.addPEMFinding()
		}
		if m.prefixes.first[c] != 0 && m.before.allowsPrefix(c) {
			m.push(candidate{start: m.pos - 1, inBlob: m.before.blob >= blobBytes, afterDigit: digit.has(m.before.last())})
		}
		if m.open > 0 {
			m.advance(c)
		}
		m.before.read(c)
		if n := len(m.found); n > 0 && m.found[n-1].end == m.pos {
			// After redaction, the next byte follows a marker. Treating it so here ensures that a
			// second scan finds nothing new.
			m.before = lookbehind{}
		}
	}
}

// addFinding records a finding from start through the byte just read.
func (m *machine) addFinding(start int, kind Kind) {
	m.found = merge(m.found, span{start, m.pos, kind})
}

func (m *machine) addPEMFinding() {
	m.addFinding(m.pem.from, privateKey)
	m.pem.from = m.pos - 1
}

func (m *machine) push(k candidate) {
	if m.open < len(m.candidates) {
		m.candidates[m.open] = k
		m.open++
	}
}

// advance feeds c to each candidate, and drops the candidates that have matched or failed.
func (m *machine) advance(c byte) {
	waiting := m.open
	kept := 0
	for i := 0; i < m.open; i++ {
		k := &m.candidates[i]
		// A candidate that readPrefix has just pushed starts at the next byte, so it is kept
		// without reading c.
		if i >= waiting || k.format == nil && m.readPrefix(k, c) || k.format != nil && m.readBody(k, c) {
			m.candidates[kept] = *k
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
		if k.afterDigit || !f.afterDigit {
			m.push(candidate{start: k.start, format: f})
		}
	case keyName:
		m.push(candidate{start: m.pos, format: f})
	case pemHeader:
		m.pem = pem{open: true, from: k.start}
	case pemFooter:
		if m.pem.open && m.pem.confirmed {
			m.addPEMFinding()
		}
		m.pem = pem{}
	case urlStart:
		// In docker://image:tag@digest, the tag stands where a password would.
		if m.before.bytes != binary.BigEndian.Uint64([]byte("docker:/")) {
			m.url = authority{part: inUser, encoded: c != '/'}
		}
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
	if (f.mustInclude == 0 || k.seen&f.mustInclude != 0) && !m.readExample(f.length) {
		m.addFinding(k.start, f.kind)
		m.tail |= f.body
	}
	return false
}

// readExample reports whether the last n bytes read are the body of an example key.
func (m *machine) readExample(n int) bool {
	var body [maxBodyBytes]byte
	for i := range n {
		body[i] = m.recent[(m.pos-n+i)%maxBodyBytes]
	}
	return isExampleKey(body[:n])
}

// settled returns the position before which no new finding can begin.
func (m *machine) settled() int {
	pos := m.pos - int(m.secrets.nodes[m.secret].depth)
	for _, k := range m.candidates[:m.open] {
		pos = min(pos, k.start)
	}
	if m.pem.open {
		pos = min(pos, m.pem.from)
	}
	if m.url.part >= inPassword {
		pos = min(pos, m.url.from)
	}
	return pos
}

// lookbehind is what a scan remembers about the bytes before the current one.
type lookbehind struct {
	bytes uint64 // the last eight, with the newest lowest
	lead  byte   // the last byte that was not a letter or digit
	word  int    // how many letters and digits have followed lead
	blob  int    // how many bytes in a row could be base64
}

func (l *lookbehind) last() byte { return byte(l.bytes) }

func (l *lookbehind) read(c byte) {
	l.bytes = l.bytes<<8 | uint64(c)
	l.word++
	l.blob++
	if !alnum.has(c) {
		l.lead = c
		l.word = 0
		if !(dash | plusSlash).has(c) {
			l.blob = 0
		}
	}
}

// allowsPrefix reports whether a key's prefix may begin here with c: at the start of a word, so
// that "task-ant-…" is not a key, or directly after an escape sequence.
func (l *lookbehind) allowsPrefix(c byte) bool {
	if c == ':' || c == '%' || c == '-' || l.word == 0 {
		return true
	}
	switch l.lead {
	case '\\': // \n, \x1b, \u003c
		return l.word == 1 || l.word == 3 || l.word == 5
	case '%': // %20
		return l.word == 2
	case '[', ';': // a terminal's colour code
		return l.word <= 3 && l.last() == 'm'
	}
	return false
}
