package workspace

import (
	"fmt"
	"strings"
	"sync"

	"reins/internal/core/run"
)

// Excerpt shortens a text to about limit bytes. It cuts between words, which
// leaves no half of a credential for the leak check to miss.
func Excerpt(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	head := run.Head(text, limit)
	return head[:strings.LastIndexAny(head, " \t\n\"',;<>")+1] + "…"
}

// HeadTailBuffer keeps the start and the end of what a process writes, Limit bytes in all.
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
	b.head, b.tail = append(b.head, p[:n]...), append(b.tail, p[n:]...)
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
	// Cutting between words leaves no half of a credential for the leak check to miss.
	head, tail := string(b.head), string(b.tail[len(b.tail)-b.Limit/2:])
	head, tail = head[:strings.LastIndexAny(head, " \n")+1], tail[strings.IndexAny(tail, " \n")+1:]
	return strings.ToValidUTF8(fmt.Sprintf("%s\n[%d bytes of output are left out]\n%s", head, b.total-len(head)-len(tail), tail), "\uFFFD")
}

// Cut reports whether String leaves anything out.
func (b *HeadTailBuffer) Cut() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.total > b.Limit
}
