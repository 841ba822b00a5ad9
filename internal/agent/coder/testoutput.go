package coder

import (
	"strconv"

	"reins/internal/base/pattern"
	"reins/internal/host/workspace"
)

// testCounts is how many tests had each result.
type testCounts struct {
	Pass int `json:"pass"`
	Fail int `json:"fail"`
	Skip int `json:"skip"`
}

var (
	// go test -v has a line for each test. Subtests' are indented, and not counted.
	goResult = pattern.Lazy(`(?m)^--- (PASS|FAIL|SKIP): `)
	// Node's own runner, and TAP.
	nodeTotal = pattern.Lazy(`(?m)^(?:#|ℹ) (pass|fail|skipped|skip) +(\d+)\s*$`)
	// The totals of cargo, Jest and Vitest, pytest, and Mocha.
	totalLine  = pattern.Lazy(`(?m)^(test result: .*|\s*Tests:? +\d.*|=* ?\d+ [a-z]+.* in [\d.]+s.*|\s*\d+ (passing|failing|pending)\b.*)$`)
	totalCount = pattern.Lazy(`(\d+) (passed|passing|failed|failing|errors?|skipped|pending|ignored)\b`)
	ansiColour = pattern.Lazy("\x1b\\[[0-9;]*m")
	// The lines of go test -v about tests that start or pass.
	passingTestLines = pattern.Lazy(`(?m)^(=== (RUN|PAUSE|CONT|NAME) |\s*--- PASS: ).*\n`)
)

// parseTestCounts reads a test runner's output. It returns nil if it does not recognise the format.
func parseTestCounts(output string) *testCounts {
	var c testCounts
	known := false
	add := func(word, number string) {
		n, _ := strconv.Atoi(number)
		known = true
		switch word {
		case "PASS", "pass", "passed", "passing":
			c.Pass += n
		case "FAIL", "fail", "failed", "failing", "error", "errors":
			c.Fail += n
		default:
			c.Skip += n
		}
	}
	output = ansiColour().ReplaceAllString(output, "")
	for _, m := range goResult().FindAllStringSubmatch(output, -1) {
		add(m[1], "1")
	}
	for _, m := range nodeTotal().FindAllStringSubmatch(output, -1) {
		add(m[1], m[2])
	}
	for _, line := range totalLine().FindAllString(output, -1) {
		for _, m := range totalCount().FindAllStringSubmatch(line, -1) {
			add(m[2], m[1])
		}
	}
	if !known {
		return nil
	}
	return &c
}

// failureExcerpt returns the start and end of a failed test run's output, without colours or the
// lines about passing Go tests.
func failureExcerpt(output string) string {
	excerpt := workspace.HeadTailBuffer{Limit: 16 << 10}
	_, _ = excerpt.Write(passingTestLines().ReplaceAll(ansiColour().ReplaceAll([]byte(output), nil), nil))
	return excerpt.String()
}
