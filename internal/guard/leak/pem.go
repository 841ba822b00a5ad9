package leak

const (
	// A run of base64 this long is a line of the key. Real lines have 64 bytes
	// or more; names in the code around a header seldom reach 40.
	pemLineBytes = 40
	// A shorter run does when nothing but line breaks precedes it.
	pemFirstLineBytes = 16
	// maxPEMGap is how far the next line may be. It leaves room for PEM's own
	// headers, and for quotes, line numbers or a file name before each line.
	maxPEMGap = 256
)

// pem follows a private key from its header. The header alone is no finding,
// since code that reads keys is full of them: a line of the key must follow.
// The finding then grows line by line to the footer or, if the key was cut
// short, to its last line.
type pem struct {
	open      bool
	proven    bool // a line of the key has been read
	cluttered bool // more than line breaks and base64 has been read
	from      int  // where the next finding would begin
	run       int  // how many bytes in a row are base64
	gap       int  // how many bytes since the header or the last line
}

// read reports whether c is in a line of the key.
func (p *pem) read(c byte) bool {
	p.run++
	if !base64Std.has(c) {
		p.run = 0
		p.cluttered = p.cluttered || c > ' ' && c != '\\'
	}
	if p.run >= pemLineBytes || p.run >= pemFirstLineBytes && !p.cluttered {
		p.proven = true
		p.gap = 0
		return true
	}
	// A bracket may open a marker, which can be shorter than what it replaced
	// and so bring into reach a line that the first scan did not see.
	p.gap++
	p.open = p.gap <= maxPEMGap && (p.proven || c != '[')
	return false
}
