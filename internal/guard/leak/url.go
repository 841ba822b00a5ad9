package leak

import (
	"strconv"
	"strings"
)

const (
	// maxAuthorityBytes leaves room for the tokens that package registries take as passwords.
	maxAuthorityBytes = 2048
	// keptBytes is how much of a user or password is kept, to recognise a placeholder.
	keptBytes = 64
)

// urlPart says where in a URL a scan is.
type urlPart uint8

const (
	outsideURL urlPart = iota
	inUser             // or in the host, if no @ follows
	inPassword         // or in the port, if no @ follows
	inHost             // or still in the password, if another @ follows
)

// authority tracks the user:password@host part of a URL. The password runs from the first colon to
// the last @, as URL parsers read it.
type authority struct {
	part           urlPart
	encoded        bool    // the whole URL is percent-encoded, as in another URL's query
	escape         [3]byte // the percent escape being read
	escaped        int     // how many bytes of it have been read
	size           int     // how many bytes of the authority have been read
	from           int     // where the password begins
	notPort        bool    // the password has more than digits
	user, password head
}

// head is the start of a text.
type head struct {
	bytes [keptBytes]byte
	size  int
}

func (h *head) add(c byte) {
	if h.size < keptBytes {
		h.bytes[h.size] = c
		h.size++
	}
}

func (h *head) text() string { return string(h.bytes[:h.size]) }

// read takes the byte before pos. If that completes a password, it returns where the password ends,
// and otherwise 0.
func (a *authority) read(c byte, pos int) (end int) {
	a.size++
	if a.size > maxAuthorityBytes || endsAuthority[c] || a.encoded && c == '&' {
		a.part = outsideURL
		return 0
	}
	if !a.encoded || a.escaped == 0 && c != '%' {
		return a.readDecoded(c, pos-1, pos)
	}
	a.escape[a.escaped] = c
	a.escaped++
	if a.escaped < len(a.escape) {
		return 0
	}
	a.escaped = 0
	decoded, err := strconv.ParseUint(string(a.escape[1:]), 16, 8)
	if err != nil || endsAuthority[decoded] {
		a.part = outsideURL
		return 0
	}
	return a.readDecoded(byte(decoded), pos-len(a.escape), pos)
}

// readDecoded takes a character that the text spells from start up to pos.
func (a *authority) readDecoded(c byte, start, pos int) (end int) {
	mayBeHost := a.part != inPassword || !a.notPort && a.password.size > 0
	switch {
	case mayBeHost && followsHost[c]:
		a.part = outsideURL
	case a.part == inUser && c == ':':
		a.part = inPassword
		a.from = pos
	case a.part == inUser:
		a.user.add(c)
	default:
		if c == '@' {
			a.part = inHost
			if !isPlaceholder(a.user.text(), a.password.text()) {
				end = start
			}
		}
		a.notPort = a.notPort || !digit.has(c)
		a.password.add(c)
	}
	return end
}

// endsAuthority holds the bytes that are in no user or password. The bracket is among them because
// it opens a marker, which a second scan must leave alone.
var endsAuthority = func() (set [256]bool) {
	for c := range set {
		set[c] = c <= ' ' || strings.IndexByte("/\\\"'`<>[", byte(c)) >= 0
	}
	return set
}()

// followsHost holds the bytes that end a host or port, although a password may contain them.
var followsHost = [256]bool{'?': true, ',': true, ';': true, '|': true, '&': true}

// startsPlainURL reports whether text begins with :// and reaches a slash before any @. Most URLs do,
// and a scan skips them.
func startsPlainURL[T string | []byte](text T) bool {
	if len(text) < len("://") || text[0] != ':' || text[1] != '/' || text[2] != '/' {
		return false
	}
	for i := len("://"); i < len(text) && text[i] != '@'; i++ {
		if text[i] == '/' {
			return true
		}
	}
	return false
}
