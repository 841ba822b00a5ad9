package agent

import (
	"crypto/sha256"

	"reins/internal/core/run"
)

const maxRepeats = 5

// repeatDetector finds a run that is stuck in a loop: the same call has given the same result
// maxRepeats times, with no new call or result in between. So building after each of five different
// edits is not a loop, but alternating between two unchanging calls is.
type repeatDetector map[[sha256.Size]byte]int

func (r *repeatDetector) check(call run.Block, result string) error {
	if *r == nil {
		*r = repeatDetector{}
	}
	key := sha256.Sum256([]byte(call.Name + "\x00" + string(call.Input) + "\x00" + result))
	if _, seen := (*r)[key]; !seen {
		for other := range *r {
			(*r)[other] = 0
		}
	}
	(*r)[key]++
	if (*r)[key] < maxRepeats {
		return nil
	}
	return run.Errorf(run.CodeLoop, "the agent was in a loop: %.80s gave the same result to the same input %d times", call.Name, maxRepeats)
}
