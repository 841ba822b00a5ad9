package importer

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"hash/maphash"

	"github.com/tidwall/gjson"
)

// maxRecords bounds the memory that an outline takes, at some 100 MiB.
const maxRecords = 1_000_000

const noRecord = -1

// outline is a transcript's tree without its content. Records go by their numbers.
type outline struct {
	records []recordInfo
	// version changes whenever a record does.
	version string
}

// recordInfo is what an outline has of one record.
type recordInfo struct {
	parent int32
	// firstKept is where a compaction or a reset leaves the messages as they are.
	firstKept int32
	kind      recordKind
	// live says that it is part of the conversation that goes on, and kept that it is a firstKept.
	live, keptFrom bool
}

type recordKind uint8

const (
	otherKind recordKind = iota // which says nothing to a model
	unreadable
	unknownKind
	messageKind // this and those below are the conversation
	compactionKind
	resetKind
)

// buildOutline reads a transcript through once, to find the branch that the conversation is on.
func buildOutline(ctx context.Context, transcript recordStream) (*outline, error) {
	o := &outline{}
	leaf := int32(noRecord)
	numbers := map[uint64]int32{}
	seed := maphash.MakeSeed()
	digest := sha256.New()
	// A record that names one that is not there follows the one before it, which loses nothing.
	find := func(id gjson.Result, otherwise int32) int32 {
		if n, ok := numbers[maphash.String(seed, idText(id))]; ok {
			return n
		}
		return otherwise
	}
	err := transcript(ctx, func(record []byte) error {
		n := int32(len(o.records))
		m := recordInfo{parent: leaf, firstKept: noRecord}
		if n == maxRecords {
			return fmt.Errorf("it is over the limit of %d records", maxRecords)
		}
		digest.Write(record)
		if !json.Valid(record) || record[0] != '{' {
			o.records = append(o.records, recordInfo{parent: noRecord, kind: unreadable})
			return nil
		}
		r := gjson.ParseBytes(record)
		parent := r.Get("parentId")
		switch r.Get("type").Str {
		case "leaf":
			parent = r.Get("targetId")
		case "message", "custom_message", "branch_summary":
			m.kind = messageKind
		case "compaction":
			m.kind, m.firstKept = compactionKind, find(r.Get("firstKeptEntryId"), n)
		case "reset":
			m.kind, m.firstKept = resetKind, find(r.Get("firstKeptEntryId"), n)
		case "session", "session_info", "model_change", "thinking_level_change", "custom", "label":
		default:
			m.kind = unknownKind
		}
		m.parent = find(parent, leaf)
		if parent.Raw == "null" {
			m.parent = noRecord
		}
		if id := idText(r.Get("id")); id != "" {
			numbers[maphash.String(seed, id)] = n
		}
		o.records = append(o.records, m)
		if m.kind >= messageKind && r.Get("appendMode").Str != "side" || r.Get("type").Str == "leaf" {
			leaf = n
		}
		return nil
	})
	o.markLive(leaf)
	o.version = fmt.Sprintf("%.16x", digest.Sum(nil))
	return o, err
}

// idText returns an id as it was written, whether as text or as a number.
func idText(id gjson.Result) string {
	if id.Type == gjson.Number {
		return id.Raw
	}
	return id.Str
}

// markLive marks the records from a leaf back to the start, or to the latest reset.
func (o *outline) markLive(leaf int32) {
	first, wasReset := int32(0), false
	for n := leaf; n >= first; n = o.records[n].parent {
		m := &o.records[n]
		m.live = !wasReset || m.kind != compactionKind
		if m.kind == resetKind && !wasReset {
			first, wasReset = m.firstKept, true
		} else if m.kind == compactionKind {
			o.records[m.firstKept].keptFrom = true
		}
	}
}
