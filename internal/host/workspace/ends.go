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

func (e *HeadTailBuffer) Write(p []byte) (int, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.total += len(p)
	n := min(len(p), e.Limit/2-len(e.head))
	e.head, e.tail = append(e.head, p[:n]...), append(e.tail, p[n:]...)
	if len(e.tail) > e.Limit {
		e.tail = e.tail[:copy(e.tail, e.tail[len(e.tail)-e.Limit/2:])]
	}
	return len(p), nil
}

func (e *HeadTailBuffer) String() string {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.total <= e.Limit {
		return strings.ToValidUTF8(string(e.head)+string(e.tail), "\uFFFD")
	}
	// Cutting between words leaves no half of a credential for the leak check to miss.
	head, tail := string(e.head), string(e.tail[len(e.tail)-e.Limit/2:])
	head, tail = head[:strings.LastIndexAny(head, " \n")+1], tail[strings.IndexAny(tail, " \n")+1:]
	return strings.ToValidUTF8(fmt.Sprintf("%s\n[%d bytes of output are left out]\n%s", head, e.total-len(head)-len(tail), tail), "\uFFFD")
}

// Cut reports whether String leaves anything out.
func (e *HeadTailBuffer) Cut() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.total > e.Limit
}
