// Package audit is the hash chain of the audit log. It is pure.
//
// An entry's hash is the hex SHA-256 of the hash before it, a line feed, and
// the entry's JSON exactly as stored. The first has nothing before the line
// feed. The latest number and hash, the head, are stored apart, so that cutting
// off the end shows too.
//
// Whoever can write the database can also forge a whole new chain. A head noted
// somewhere else, and given back as an anchor, shows that.
package audit

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"reins/internal/core/run"
)

// Head identifies the last entry of a chain. The zero Head means an empty chain.
type Head struct {
	Seq  int64
	Hash string
}

func (h Head) String() string { return strconv.FormatInt(h.Seq, 10) + ":" + h.Hash }

// ParseHead reads what String wrote. Anything else gives the zero Head.
func ParseHead(text string) Head {
	number, hash, _ := strings.Cut(text, ":")
	seq, err := strconv.ParseInt(number, 10, 64)
	if err != nil || seq < 1 || len(hash) != 2*sha256.Size {
		return Head{}
	}
	return Head{seq, hash}
}

// Record is an entry as it is stored.
type Record struct {
	Head
	RunID string
	Body  string
}

// Entry decodes the record. For a damaged record it returns the fields that can be read.
func (r Record) Entry() run.AuditEntry {
	var e run.AuditEntry
	_ = json.Unmarshal([]byte(r.Body), &e)
	return e
}

// Append numbers and dates an entry, and links it to the head.
func (h Head) Append(e run.AuditEntry) Record {
	e.Seq, e.Time = h.Seq+1, run.Now().UTC()
	body := string(run.JSON(e))
	return Record{Head: Head{e.Seq, h.chainHash(body)}, RunID: e.RunID, Body: body}
}

func (h Head) chainHash(body string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(h.Hash+"\n"+body)))
}

// Result is the outcome of verifying a chain.
type Result struct {
	// Head is the last valid entry.
	Head Head
	// Problem says what is wrong after that, or is empty.
	Problem string
}

// Verifier checks records, oldest first.
type Verifier struct {
	known  []Head // the chain must contain all of these
	result Result
}

// NewVerifier starts checking a chain that has each of the known heads in it.
func NewVerifier(known ...Head) *Verifier { return &Verifier{known: known} }

// Seq is the number of the last valid record.
func (v *Verifier) Seq() int64 { return v.result.Head.Seq }

// Next checks a record, and reports whether it is valid.
func (v *Verifier) Next(r Record) bool {
	switch e := r.Entry(); {
	case r.Seq != v.Seq()+1:
		v.result.Problem = fmt.Sprintf("entry %d is missing", v.Seq()+1)
	case r.Hash != v.result.Head.chainHash(r.Body) || e.Seq != r.Seq || e.RunID != r.RunID:
		v.result.Problem = fmt.Sprintf("entry %d has been changed", r.Seq)
	}
	for _, head := range v.known {
		if head.Seq == r.Seq && head != r.Head && v.result.Problem == "" {
			v.result.Problem = fmt.Sprintf("the log has been rewritten at or before entry %d", r.Seq)
		}
	}
	if v.result.Problem == "" {
		v.result.Head = r.Head
	}
	return v.result.Problem == ""
}

// Result returns the outcome. Call it after the last record, or after an invalid one.
func (v *Verifier) Result() Result {
	for _, head := range v.known {
		if head.Seq > v.Seq() && v.result.Problem == "" {
			v.result.Problem = fmt.Sprintf("entry %d is missing", v.Seq()+1)
		}
	}
	return v.result
}
