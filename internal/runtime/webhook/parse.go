package webhook

import (
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"reins/internal/core/run"
)

// Agents are written in many languages, often quickly, so this file parses their requests
// leniently. It refuses only output and artifacts that cannot be stored whole.

const (
	maxOutputBytes   = 256 << 10
	maxNoteBytes     = 16 << 10
	maxArtifacts     = 4
	maxArtifactBytes = 2 << 20
)

func parseCallback(doc gjson.Result) (c run.Callback, artifacts []run.File, err error) {
	c = run.Callback{
		Output: parseText(doc.Get("output")), Error: parseNote(doc.Get("error")),
		SelfReport: run.SelfReport{
			Success: parseBool(doc.Get("success")), Plan: parseNote(doc.Get("plan")), Evaluation: parseNote(doc.Get("evaluation")),
			Seconds: parseAmount(doc.Get("execution_time")), Tokens: parseAmount(doc.Get("token_cost")),
			Quality: parseQuality(doc.Get("quality_score")), Artifacts: []run.FileInfo{},
		},
	}
	if len(c.Output) > maxOutputBytes {
		return c, nil, run.Errorf(run.CodeTooLarge, "output is over the limit of %d KiB: send the rest as an artifact", maxOutputBytes>>10)
	}
	if events := doc.Get("events"); events.IsArray() {
		for _, event := range events.ForEach {
			// A run stores at most maxReports events, so any more would be dropped anyway.
			if r, keep := parseReport(event); keep && len(c.Reports) < maxReports {
				c.Reports = append(c.Reports, r)
			}
		}
	}
	artifacts, err = parseArtifacts(doc.Get("artifacts"))
	for _, f := range artifacts {
		c.Artifacts = append(c.Artifacts, f.FileInfo)
	}
	return c, artifacts, err
}

func parseArtifacts(list gjson.Result) ([]run.File, error) {
	if list.Type == gjson.Null {
		return nil, nil
	}
	var uploads []run.Upload
	for _, a := range list.ForEach {
		u := run.Upload{Name: a.Get("name").Str, MIME: a.Get("mime").Str, Base64: a.Get("data_base64").Str}
		// An oversized artifact is reported in preference to any other error.
		if len(u.Base64) > maxArtifactBytes {
			if one, err := run.DecodeUploads([]run.Upload{u}); err == nil && one[0].Size > maxArtifactBytes {
				return nil, run.Errorf(run.CodeTooLarge, "an artifact is over the limit of %d MiB", maxArtifactBytes>>20)
			}
		}
		if len(uploads) <= maxArtifacts {
			uploads = append(uploads, u)
		}
	}
	if !list.IsArray() || len(uploads) > maxArtifacts {
		return nil, run.Errorf(run.CodeInvalid, "artifacts must be a list of up to %d {name, mime, data_base64}", maxArtifacts)
	}
	files, err := run.DecodeUploads(uploads)
	if err != nil {
		return nil, run.Errorf(run.CodeInvalid, "each artifact needs its content in data_base64: %v", err)
	}
	return files, nil
}

// parseReport parses an agent's event. keep is false if the event has no type, or a type that only
// the gateway may write.
func parseReport(event gjson.Result) (r run.Report, keep bool) {
	name := []rune(run.Head(strings.TrimSpace(validUTF8(event.Get("event_type").Str)), 256))
	success := event.Get("success")
	r = run.Report{
		Type: string(name[:min(len(name), 64)]), Success: success.Type == gjson.Null || parseBool(success),
		Seconds: parseAmount(event.Get("execution_time")), Tokens: parseAmount(event.Get("token_cost")),
		Quality: parseQuality(event.Get("quality_score")),
	}
	if detail := event.Get("detail"); detail.Type != gjson.Null {
		r.Detail = json.RawMessage(compactJSON(detail))
		if len(r.Detail) > maxNoteBytes {
			r.Detail = json.RawMessage(`{"truncated":true}`)
		}
	}
	reserved := func(kind string) bool { return strings.EqualFold(kind, r.Type) }
	return r, r.Type != "" && !slices.ContainsFunc([]string{run.VerifiedComplete, run.VerifiedFailed, run.RunScored}, reserved)
}

func validUTF8(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }

func compactJSON(v gjson.Result) string { return validUTF8(string(run.JSON(json.RawMessage(v.Raw)))) }

func parseText(v gjson.Result) string {
	if v.Type == gjson.String || v.Type == gjson.Null {
		return validUTF8(v.Str)
	}
	return compactJSON(v)
}

func parseNote(v gjson.Result) string { return run.Head(parseText(v), maxNoteBytes) }

func parseBool(v gjson.Result) bool {
	return v.Type == gjson.True || v.Type == gjson.Number && v.Num == 1 || v.Str == "1" || strings.EqualFold(v.Str, "true")
}

func parseNumber(v gjson.Result) (float64, bool) {
	n, err := strconv.ParseFloat(strings.TrimSpace(v.Str), 64)
	if v.Type == gjson.Number {
		n, err = v.Num, nil
	}
	return n, err == nil && !math.IsNaN(n) && !math.IsInf(n, 0)
}

func parseAmount(v gjson.Result) float64 {
	if n, ok := parseNumber(v); ok {
		return max(n, 0)
	}
	return 0
}

func parseQuality(v gjson.Result) *float64 {
	if n, ok := parseNumber(v); ok {
		return new(math.Round(min(max(n, 0), 1)*1000) / 1000)
	}
	return nil
}
