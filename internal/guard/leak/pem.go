package leak

const (
	// pemLineBytes consecutive base64 characters count as a line of the key. Real lines have 64 or
	// more, and identifiers in the code around a header seldom reach 40.
	pemLineBytes = 40
	// pemFirstLineBytes are enough if only white space and base64 have followed the header.
	pemFirstLineBytes = 16
	// maxPEMGap is the most bytes between two lines of the key. It leaves room for PEM's own
	// headers, and for quotes, line numbers or a file name before each line.
	maxPEMGap = 256
)

// pem tracks a private key from its header on. A header alone is not a finding, because source code
// that parses keys often contains one. The finding starts once a line of the key follows, and grows
// line by line up to the footer or, if the key is truncated, to its last line.
type pem struct {
	open         bool
	confirmed    bool // a line of the key has been read
	sawOtherText bool // more than line breaks and base64 has been read
	from         int  // where the next finding would begin
	run          int  // how many bytes in a row are base64
	gap          int  // how many bytes since the header or the last line
}

// read reports whether c is in a line of the key.
func (p *pem) read(c byte) bool {
	p.run++
	if !base64Std.has(c) {
		p.run = 0
		p.sawOtherText = p.sawOtherText || c > ' ' && c != '\\'
	}
	if p.run >= pemLineBytes || p.run >= pemFirstLineBytes && !p.sawOtherText {
		p.confirmed = true
		p.gap = 0
		return true
	}
	// Give up at a bracket until the key is confirmed. The bracket may open a marker that is
	// shorter than the text it replaced, and a second scan could then reach a line that the first
	// did not.
	p.gap++
	p.open = p.gap <= maxPEMGap && (p.confirmed || c != '[')
	return false
}
