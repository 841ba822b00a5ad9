package metrics_test

import (
	"context"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"reins/internal/app/metrics"
	"reins/internal/core/run"
	"reins/internal/testkit/expect"
)

func TestPrometheusReadsWhatIsCounted(t *testing.T) {
	m := metrics.New()
	now := time.Now()
	usage := run.Usage{InputTokens: 7, OutputTokens: -1, CostUSD: 0.25} // the negative count must not panic
	for _, took := range []time.Duration{time.Millisecond, time.Second, time.Hour} {
		m.RunEnded(run.Run{Agent: "main", State: run.Succeeded, CreatedAt: now, StartedAt: now, EndedAt: now.Add(took), Usage: usage})
	}
	w := httptest.NewRecorder()
	m.Handler(func(_ context.Context, scrape promauto.Factory) {
		scrape.NewGaugeVec(prometheus.GaugeOpts{Name: "more", Help: "More."}, []string{"a"}).WithLabelValues(`"b\`).Set(2)
	}).ServeHTTP(w, httptest.NewRequest("GET", "/", nil))

	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(w.Body)
	expect.OK(t, err)
	expect.Equal(t, "runs", families["reins_runs_ended_total"].Metric[0].Counter.GetValue(), 3)
	expect.Equal(t, "cost", families["reins_model_cost_usd_total"].Metric[0].Counter.GetValue(), 0.75)
	expect.Equal(t, "label", families["more"].Metric[0].Label[0].GetValue(), `"b\`)
	expect.Equal(t, "there are open files", families["process_open_fds"].Metric[0].Gauge.GetValue() > 2, true)
	took := families["reins_run_duration_seconds"].Metric[0].Histogram
	expect.Equal(t, "count", took.GetSampleCount(), 3)
	for i, want := range []uint64{1, 1, 1, 1, 2, 2, 2, 2, 2, 2, 3} {
		expect.Equal(t, "bucket", took.Bucket[i].GetCumulativeCount(), want)
	}
	for i, want := range []float64{0.005, 0.02, 0.08, 0.32, 1.28, 5.12, 20.48, 81.92, 327.68, 1310.72} {
		expect.Equal(t, "upper bound", took.Bucket[i].GetUpperBound(), want)
	}
	// docs/operations.md promises these, with these types.
	for name, want := range map[string]string{
		"process_cpu_seconds_total": "COUNTER", "process_start_time_seconds": "GAUGE", "process_max_fds": "GAUGE",
		"go_goroutines": "GAUGE", "go_memstats_heap_alloc_bytes": "GAUGE", "go_gc_heap_live_bytes": "GAUGE",
		"reins_model_tokens_total": "COUNTER", "reins_run_queue_seconds": "HISTOGRAM",
	} {
		expect.Equal(t, name, families[name] != nil && families[name].GetType().String() == want, true)
	}
}
