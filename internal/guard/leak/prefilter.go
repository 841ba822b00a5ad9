package leak

// gramBytes is how many leading bytes of each pattern the prefilter compares.
const gramBytes = 4

// prefilter finds the positions at which a pattern may begin, with one table lookup for each byte
// (the shift-or algorithm). The patterns are divided into 16 buckets. A byte's entry has 16 bits
// for each of the gramBytes positions, and a bit is set if no pattern in that bucket has that byte
// at that position.
type prefilter [256]uint64

func newPrefilter(patterns []string) *prefilter {
	filter := new(prefilter)
	buckets := map[byte]int{}
	for c := range filter {
		filter[c] = ^uint64(0)
	}
	for _, p := range patterns {
		if _, assigned := buckets[p[0]]; !assigned {
			buckets[p[0]] = len(buckets) % 16
		}
		for i := range gramBytes {
			for c := range filter {
				if i >= len(p) || int(p[i]) == c {
					filter[c] &^= 1 << (16*i + buckets[p[0]])
				}
			}
		}
	}
	return filter
}

// skip returns the number of leading bytes of text at which no pattern can begin, whatever follows
// text.
func skip[T string | []byte](filter *prefilter, text T) int {
	const none = 0xffff << (16 * (gramBytes - 1))
	state := ^uint64(0)
	i := 0
	for ; len(text)-i >= 4; i += 4 { // four at a time, with one branch
		four := text[i : i+4]
		a := state<<16 | filter[four[0]]
		b := a<<16 | filter[four[1]]
		c := b<<16 | filter[four[2]]
		d := c<<16 | filter[four[3]]
		if a&b&c&d < none {
			break
		}
		state = d
	}
	for ; i < len(text); i++ {
		state = state<<16 | filter[text[i]]
		if state < none {
			return i - (gramBytes - 1)
		}
	}
	return max(0, len(text)-(gramBytes-1))
}
