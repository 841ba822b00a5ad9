//go:build race

package document

// raceFactor multiplies a child's limits, because the race detector multiplies its needs.
const raceFactor = 16
