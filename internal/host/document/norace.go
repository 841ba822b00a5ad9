//go:build !race

package document

const raceFactor = 1
