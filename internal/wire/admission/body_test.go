package admission

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"reins/internal/testkit/expect"
)

func TestReadTakesWhatFitsAndReleasesItsQuota(t *testing.T) {
	const limit = 5*maxUncounted + 1
	for _, n := range []int{0, maxUncounted, maxUncounted + 1, 2 * maxUncounted, 2*maxUncounted + 1, limit, limit + 1} {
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

func TestASenderThatReadsOnlyWhenItHasSentAllGetsItsRefusal(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, _, err := ReadBody(w, r, maxUncounted, errors.New("too large")); err != nil {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		}
	}))
	defer server.Close()
	body := make([]byte, 30<<20) // more than sockets hold
	for _, rest := range []string{
		fmt.Sprintf("Content-Length: %d\r\n\r\n%s", len(body), body),
		fmt.Sprintf("Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", len(body), body),
		fmt.Sprintf("Content-Length: %d\r\nExpect: 100-continue\r\n\r\n", len(body)), // is not told to go on
	} {
		conn := expect.Must(net.Dial("tcp", server.Listener.Addr().String()))
		_, err := io.WriteString(conn, "POST / HTTP/1.1\r\nHost: x\r\n"+rest)
		expect.OK(t, err)
		resp := expect.Must(http.ReadResponse(bufio.NewReader(conn), nil))
		expect.Same(t, resp.StatusCode, http.StatusRequestEntityTooLarge)
		expect.OK(t, resp.Body.Close(), conn.Close())
	}
}
