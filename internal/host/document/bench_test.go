package document

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"reins/internal/core/run"
	"reins/internal/testkit/expect"
)

// BenchmarkRead reads a file at its usual size and at ten times that. Each case parses the whole
// file: all pages of a PDF, or the last rows of a sheet. It reports the child's own time and memory.
func BenchmarkRead(b *testing.B) {
	read(b, longPDF(1), Options{}) // compiles the PDF library
	for _, pages := range []int{50, 500} {
		data := longPDF(pages)
		b.Run(fmt.Sprint("pdf/pages=", pages), func(b *testing.B) {
			measure(b, data, Options{MaxBytes: maxTextBytes}, fmt.Sprintf("Page %d, line 44", pages))
		})
	}
	for _, rows := range []int{10_000, 100_000} {
		data := longSheet(rows)
		b.Run(fmt.Sprint("xlsx/rows=", rows), func(b *testing.B) { measure(b, data, Options{Offset: rows - 1000}, fmt.Sprint("Shop ", rows)) })
	}
	for _, pages := range []int{50, 500} {
		const paragraph = `<w:p><w:pPr><w:pStyle w:val="Normal"/></w:pPr><w:r><w:rPr><w:b/></w:rPr><w:t>The tenant pays the rent on the first day of each month.</w:t></w:r></w:p>`
		data := changed(saved("lease.docx"), "word/document.xml", replacing("<w:body>", "<w:body>"+strings.Repeat(paragraph, 45*pages)))
		b.Run(fmt.Sprint("docx/pages=", pages), func(b *testing.B) { measure(b, data, Options{MaxBytes: maxTextBytes}, "the rules") })
	}
}

func measure(b *testing.B, data []byte, opts Options, want string) {
	if runtime.GOOS != "linux" {
		b.Skip("the peak is read from /proc")
	}
	input := run.JSON(request{Data: data, Options: opts, CacheDir: reader.CacheDir, Limits: limits{Time: time.Minute, MemoryBytes: 1 << 30}})
	var cpu time.Duration
	peakKiB := 0
	for b.Loop() {
		cmd := &exec.Cmd{Path: selfPath(), Args: []string{childRole}, Env: []string{}, Stdin: bytes.NewReader(input)}
		var output bytes.Buffer
		cmd.Stdout = &output
		expect.OK(b, cmd.Start())
		// The peak that wait reports can be the parent's, so the child's own is polled until it ends.
		for {
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
			_, peak, running := strings.Cut(string(status), "VmHWM:")
			if !running {
				break
			}
			expect.Must(fmt.Sscan(peak, &peakKiB))
			time.Sleep(2 * time.Millisecond)
		}
		expect.OK(b, cmd.Wait())
		expect.Contains(b, output.Bytes(), want)
		cpu += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	}
	b.ReportMetric(cpu.Seconds()/float64(b.N), "cpu-s/op")
	b.ReportMetric(float64(peakKiB>>10), "peak-MiB")
}
