package metrics_test

import (
	"context"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"reins/internal/app/metrics"
	"reins/internal/core/run"
	"reins/internal/testkit/expect"
)

func TestPrometheusReadsWhatIsCounted(t *testing.T) {
	m, now := metrics.New(), time.Now()
	for _, took := range []time.Duration{time.Millisecond, time.Second, time.Hour} {
		m.RunEnded(run.Run{Agent: "main", State: run.Succeeded, CreatedAt: now, StartedAt: now, EndedAt: now.Add(took), Usage: run.Usage{InputTokens: 7, CostUSD: 0.25}})
	}
	w := httptest.NewRecorder()
	m.Handler(func(context.Context) []metrics.Family {
		return []metrics.Family{{Name: "more", Kind: metrics.Gauge, Help: "More.", Values: map[string]float64{metrics.Labels("a", `"b\`): 2}}}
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
}
