package pressure

import (
	"bytes"
	"io"
	"testing"

	"reins/internal/expect"
)

func TestReadTakesWhatFitsAndGivesItsTurnBack(t *testing.T) {
	const limit = 5*small + 1
	for _, n := range []int{0, small, small + 1, 2 * small, 2*small + 1, limit, limit + 1} {
		for _, size := range []int64{-1, int64(n)} {
			data, done, err := Read(t.Context(), bytes.NewReader(make([]byte, n)), size, limit)
			expect.Same(t, []bool{err == nil, len(data) == n}, []bool{n <= limit, n <= limit})
			done()
			expect.Same(t, incoming.TryAcquire(maxIncoming), true)
			incoming.Release(maxIncoming)
		}
	}
}

func TestASlowMessageOfUnknownSizeKeepsNobodyWaiting(t *testing.T) {
	slow, sender := io.Pipe()
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		_, done, _ := Read(t.Context(), slow, -1, 25<<20)
		done()
	}()
	expect.Must(sender.Write(make([]byte, 3<<20)))
	_, done, err := Read(t.Context(), bytes.NewReader(make([]byte, 9<<20)), -1, 25<<20)
	done()
	expect.OK(t, err, sender.Close())
	<-finished
}
