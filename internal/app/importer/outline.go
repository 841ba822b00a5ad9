package importer

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"hash/maphash"

	"github.com/tidwall/gjson"
)

// maxRecords bounds an outline's memory, at about 100 MiB.
const maxRecords = 1_000_000

const noRecord = -1

// outline is the tree structure of a transcript, without the content. Records are identified by
// their index.
type outline struct {
	records []recordInfo
	// version is a digest of all the records.
	version string
}

// recordInfo is one record's place in an outline.
type recordInfo struct {
	parent int32
	// firstKept is set for a compaction or a reset. It is the first earlier record that stays in
	// the conversation.
	firstKept int32
	kind      recordKind
	// live marks a record of the current conversation. keptFrom marks the firstKept of a compaction
	// on that branch.
	live, keptFrom bool
}

type recordKind uint8

const (
	otherKind recordKind = iota // metadata, which a model never sees
	unreadable
	unknownKind
	messageKind // this kind and the following kinds make up the conversation
	compactionKind
	resetKind
)

// buildOutline reads a transcript once, to find the branch that the conversation is on.
func buildOutline(ctx context.Context, transcript recordStream) (*outline, error) {
	o := &outline{}
	leaf := int32(noRecord)
	numbers := map[uint64]int32{}
	seed := maphash.MakeSeed()
	digest := sha256.New()
	// find returns the index of the record with an id, or otherwise if there is none. A record with
	// a missing parent thus follows the current leaf, and no message is lost.
	find := func(id gjson.Result, otherwise int32) int32 {
		if n, ok := numbers[maphash.String(seed, idText(id))]; ok {
			return n
		}
		return otherwise
	}
	err := transcript(ctx, func(record []byte) error {
		n := int32(len(o.records))
		info := recordInfo{parent: leaf, firstKept: noRecord}
		if n == maxRecords {
			return fmt.Errorf("it is over the limit of %d records", maxRecords)
		}
		digest.Write(record)
		if !json.Valid(record) || record[0] != '{' {
			o.records = append(o.records, recordInfo{parent: noRecord, kind: unreadable})
			return nil
		}
		parsed := gjson.ParseBytes(record)
		parent := parsed.Get("parentId")
		switch parsed.Get("type").Str {
		case "leaf":
			parent = parsed.Get("targetId")
		case "message", "custom_message", "branch_summary":
			info.kind = messageKind
		case "compaction":
			info.kind, info.firstKept = compactionKind, find(parsed.Get("firstKeptEntryId"), n)
		case "reset":
			info.kind, info.firstKept = resetKind, find(parsed.Get("firstKeptEntryId"), n)
		case "session", "session_info", "model_change", "thinking_level_change", "custom", "label":
		default:
			info.kind = unknownKind
		}
		info.parent = find(parent, leaf)
		if parent.Raw == "null" {
			info.parent = noRecord
		}
		if id := idText(parsed.Get("id")); id != "" {
			numbers[maphash.String(seed, id)] = n
		}
		o.records = append(o.records, info)
		extendsBranch := info.kind >= messageKind && parsed.Get("appendMode").Str != "side"
		if extendsBranch || parsed.Get("type").Str == "leaf" {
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

// markLive marks the records from leaf back to the start of the transcript, or to the first record
// that the latest reset kept.
func (o *outline) markLive(leaf int32) {
	first, wasReset := int32(0), false
	for n := leaf; n >= first; n = o.records[n].parent {
		info := &o.records[n]
		info.live = !wasReset || info.kind != compactionKind
		if info.kind == resetKind && !wasReset {
			first, wasReset = info.firstKept, true
		} else if info.kind == compactionKind {
			o.records[info.firstKept].keptFrom = true
		}
	}
}
