package model

import (
	"encoding/json"

	"github.com/tidwall/gjson"

	"reins/internal/core/run"
)

// reasoningDetail is OpenRouter's form of a model's signed or encrypted reasoning. Claude and Gemini
// need it back to go on from a tool call.
type reasoningDetail struct {
	Type      string `json:"type"`
	Index     int    `json:"index"`
	ID        string `json:"id,omitempty"`
	Format    string `json:"format,omitempty"`
	Text      string `json:"text,omitempty"`
	Summary   string `json:"summary,omitempty"`
	Signature string `json:"signature,omitempty"`
	Data      string `json:"data,omitempty"`
}

// maxDetailBytes is how long a detail may grow by joining. A longer one is continued in a new detail,
// because each join copies it.
const maxDetailBytes = 256 << 10

// addDetail adds a streamed piece of a reasoningDetail to the reply's thinking.
func (r *reply) addDetail(piece gjson.Result) {
	var d reasoningDetail
	if json.Unmarshal([]byte(piece.Raw), &d) != nil {
		return
	}
	p := r.extend(run.BlockThinking, "")
	if n := len(p.details); n > 0 && d.Data == "" {
		if last := &p.details[n-1]; last.Type == d.Type && last.Index == d.Index && len(last.Text)+len(last.Summary)+len(last.Signature) < maxDetailBytes {
			last.Text += d.Text
			last.Summary += d.Summary
			last.Signature += d.Signature
			r.opaqueSize += len(d.Text) + len(d.Summary) + len(d.Signature)
			return
		}
	}
	p.details = append(p.details, d)
	r.opaqueSize += len(piece.Raw)
}
