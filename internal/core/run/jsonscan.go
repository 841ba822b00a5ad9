package run

import (
	"bytes"
	"encoding/json"
)

// ValidJSON reports whether data is JSON that is not TooDeep. On prompts, which are
// nearly all strings, it is several times as fast as json.Valid.
func ValidJSON(data []byte) bool { return ScanJSON(data, nil) }

// ScanJSON is ValidJSON, but first calls visit as EachString does.
func ScanJSON(data []byte, visit func(start, end int)) bool {
	structure, ok := stripStrings(data, visit)
	return ok && !TooDeep(structure) && json.Valid(structure)
}

// EachString calls visit with the bounds of each string's content, keys included, and then reports
// whether data is valid JSON.
func EachString(data []byte, visit func(start, end int)) bool {
	structure, ok := stripStrings(data, visit)
	return ok && json.Valid(structure)
}

// TooDeep reports whether brackets outside strings nest over MaxJSONDepth. data need not be JSON.
func TooDeep(data []byte) bool {
	depth := 0
	for i := 0; i < len(data); i++ {
		switch data[i] {
		case '"':
			i = stringEnd(data, i+1)
		case '{', '[':
			depth++
			if depth > MaxJSONDepth {
				return true
			}
		case '}', ']':
			depth = max(0, depth-1)
		}
	}
	return false
}

// stringEnd returns the index of the quote that closes the string whose content begins at start, or
// len(data) if there is none.
func stringEnd(data []byte, start int) int {
	for end := start; ; end++ {
		n := bytes.IndexByte(data[end:], '"')
		if n < 0 {
			return len(data)
		}
		end += n
		escapes := end
		for escapes > start && data[escapes-1] == '\\' {
			escapes--
		}
		if (end-escapes)%2 == 0 {
			return end
		}
	}
}

// stripStrings returns data with its strings emptied, if each of them is well formed.
func stripStrings(data []byte, visit func(start, end int)) (structure []byte, ok bool) {
	structure = make([]byte, 0, min(len(data), 512))
	for at := 0; ; {
		n := bytes.IndexByte(data[at:], '"')
		if n < 0 {
			return append(structure, data[at:]...), true
		}
		start := at + n + 1
		length, ok := readString(data[start:])
		if !ok {
			return nil, false
		}
		if visit != nil {
			visit(start, start+length)
		}
		structure = append(append(structure, data[at:start]...), '"')
		at = start + length + 1
	}
}

// The states of readString. A state's value is also the bit offset, within an entry of stringSteps,
// of the state that follows it.
const (
	inString = 6 * iota
	inEscape
	inHex1
	inHex2
	inHex3
	inHex4
	closed
	broken
)

var stringSteps = func() (steps [256]uint64) {
	for c := range steps {
		next := [...]uint64{inString, broken, broken, broken, broken, broken, closed, broken}
		among := func(set string) bool { return bytes.IndexByte([]byte(set), byte(c)) >= 0 }
		switch {
		case c < ' ':
			next[0] = broken
		case c == '"':
			next[0] = closed
		case c == '\\':
			next[0] = inEscape
		case c == 'u':
			next[1] = inHex1
		case among("0123456789abcdefABCDEF"):
			copy(next[2:], []uint64{inHex2, inHex3, inHex4, inString})
		}
		if among(`"\/bfnrt`) {
			next[1] = inString
		}
		for state, to := range next {
			steps[c] |= to << (6 * state)
		}
	}
	return steps
}()

// readString returns the length of text up to the quote that closes a string. It takes eight bytes
// at a time without branching, because escapes in source code are too frequent for the CPU to
// predict.
func readString(text []byte) (length int, ok bool) {
	state := uint64(inString)
	for ; len(text)-length >= 8; length += 8 {
		b := (*[8]byte)(text[length:])
		next := stringSteps[b[1]] >> (stringSteps[b[0]] >> (state & 63) & 63)
		next = stringSteps[b[3]] >> (stringSteps[b[2]] >> (next & 63) & 63)
		next = stringSteps[b[5]] >> (stringSteps[b[4]] >> (next & 63) & 63)
		next = stringSteps[b[7]] >> (stringSteps[b[6]] >> (next & 63) & 63)
		if next&63 >= closed {
			break
		}
		state = next
	}
	for ; length < len(text); length++ {
		state = stringSteps[text[length]] >> (state & 63)
		if state&63 >= closed {
			return length, state&63 == closed
		}
	}
	return length, false
}
