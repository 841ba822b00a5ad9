package workspace

import (
	"bytes"
	"fmt"
	"strings"
	"sync"

	"reins/internal/core/run"
)

// Excerpt shortens a text to about limit bytes. It cuts between words, because the leak check would
// not recognise half of a credential.
func Excerpt(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	head := run.Head(text, limit)
	return head[:strings.LastIndexAny(head, " \t\n\"',;<>")+1] + "…"
}

// HeadTailBuffer is a writer that keeps the start and the end of its input, Limit bytes in all. It
// is safe for concurrent use.
type HeadTailBuffer struct {
	Limit int

	mu         sync.Mutex
	head, tail []byte
	total      int
}

func (b *HeadTailBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.total += len(p)
	n := min(len(p), b.Limit/2-len(b.head))
	b.head = append(b.head, p[:n]...)
	b.tail = append(b.tail, p[n:]...)
	if len(b.tail) > b.Limit {
		b.tail = b.tail[:copy(b.tail, b.tail[len(b.tail)-b.Limit/2:])]
	}
	return len(p), nil
}

func (b *HeadTailBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.total <= b.Limit {
		return strings.ToValidUTF8(string(b.head)+string(b.tail), "\uFFFD")
	}
	// Cut between words, for the same reason as in Excerpt.
	head := b.head[:bytes.LastIndexAny(b.head, " \n")+1]
	tail := b.tail[len(b.tail)-b.Limit/2:]
	tail = tail[bytes.IndexAny(tail, " \n")+1:]
	return strings.ToValidUTF8(fmt.Sprintf("%s\n[%d bytes of output are left out]\n%s", head, b.total-len(head)-len(tail), tail), "\uFFFD")
}

// Truncated reports whether String leaves anything out.
func (b *HeadTailBuffer) Truncated() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.total > b.Limit
}
