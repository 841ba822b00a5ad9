package crash

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"reins/client"
)

type kind string

const (
	kindTools    kind = "tools"
	kindSession  kind = "session"
	kindWebhook  kind = "webhook"
	kindChat     kind = "chat"
	kindApproval kind = "approval"
	kindBudget   kind = "budget"
	kindJob      kind = "job"
)

// mix is each kind's share of every hundred tickets.
var mix = []struct {
	kind  kind
	share int
}{{kindTools, 25}, {kindSession, 20}, {kindWebhook, 25}, {kindChat, 10}, {kindApproval, 8}, {kindBudget, budgetShare}, {kindJob, 2}}

const (
	budgetShare = 10
	// agentsPerRuntime is how many webhook agents there are, and how many job agents.
	agentsPerRuntime = 2
	// ticketsPerSessionSet is how many tickets share a few sessions and chats, which keeps those short.
	ticketsPerSessionSet = 200
	maxSteps             = 2

	// A call of the model "dear".
	costlyCallTokens = 1000
	costlyCallUSD    = 0.01
)

// ticket is one piece of work. Its plan follows from the seed and its number, which
// is in its message, so every fake knows what to do and whom to note it for.
type ticket struct {
	n              int
	kind           kind
	agent, session string
	chat           string        // the person who says it
	steps          int           // side effects to be had, each once
	lag            time.Duration // before it is sent, and in each fake's answer
	twice          bool          // sent again, at once and after its end
	follow         bool          // watched by its events, not by waiting
	cancel         bool
	hang           bool // ends only by its cancel
	deny           bool // its approval is refused
	fail           bool // its webhook agent reports a failure
	twoResults     bool // its webhook agent reports two results at once
	expected       string

	observations
}

// tightAgents is how many agents have a tight budget. They take turns, so that a
// limit is being reached all through the test.
func (o options) tightAgents() int { return min(50, max(1, o.runs/500)) }

// tightCalls is how many model calls each can afford in a day: half of what it is asked for.
func (o options) tightCalls() int { return o.runs * budgetShare / 100 / o.tightAgents() / 2 }

func kindOf(n int) kind {
	at := n * 37 % 100 // visits each of a hundred places once
	for _, m := range mix {
		at -= m.share
		if at < 0 {
			return m.kind
		}
	}
	panic("the shares do not come to a hundred")
}

func (o options) plan(n int, k kind) *ticket {
	rng := rand.New(rand.NewPCG(o.seed, uint64(n)))
	oneIn := func(n int) bool { return rng.IntN(n) == 0 }
	t := &ticket{
		n: n, kind: k, agent: "main", lag: time.Duration(rng.IntN(40)) * time.Millisecond,
		twice: oneIn(6), follow: oneIn(3), cancel: oneIn(12),
	}
	switch k {
	case kindTools:
		t.steps, t.hang = 1+rng.IntN(maxSteps), t.cancel && oneIn(2)
	case kindSession:
		t.steps, t.session = rng.IntN(2), fmt.Sprintf("agent:main:shared-%d-%d", n/ticketsPerSessionSet, rng.IntN(6))
	case kindWebhook:
		t.agent, t.lag = fmt.Sprint("hook", rng.IntN(agentsPerRuntime)), 8*t.lag
		t.fail, t.twoResults, t.hang = oneIn(8), oneIn(8), t.cancel && oneIn(2)
	case kindChat:
		t.chat, t.cancel = strconv.Itoa(1000+n/ticketsPerSessionSet*4+rng.IntN(4)), false
	case kindApproval:
		t.agent, t.steps, t.follow, t.deny = "asker", 1, true, oneIn(4)
	case kindBudget: // a cancelled call is charged by estimate, which no limit is exact for
		t.agent, t.cancel = fmt.Sprint("tight", min(n*o.tightAgents()/o.runs, o.tightAgents()-1)), false
	case kindJob:
		t.agent, t.steps = fmt.Sprint("job", rng.IntN(agentsPerRuntime)), 1
	}
	if (k == kindTools || k == kindWebhook) && oneIn(4) {
		t.expected = strconv.Itoa(n)
		if oneIn(4) {
			t.expected = "another"
		}
	}
	return t
}

const (
	messagePrefix = "ticket "
	answerPrefix  = "FINAL_ANSWER: "
)

func (t *ticket) String() string  { return fmt.Sprintf("%s ticket %d", t.kind, t.n) }
func (t *ticket) message() string { return messagePrefix + strconv.Itoa(t.n) }
func (t *ticket) answer() string  { return answerPrefix + strconv.Itoa(t.n) }

func (t *ticket) request() client.RunRequest {
	return client.RunRequest{
		Message: t.message(), Agent: t.agent, SessionKey: t.session, ExpectedAnswer: t.expected,
		IdempotencyKey: fmt.Sprint("key-", t.n),
	}
}

// numberAfter reads the number after the last mark in a text, or gives -1.
func numberAfter(prefix, text string) int {
	n := -1
	if at := strings.LastIndex(text, prefix); at >= 0 {
		_, _ = fmt.Sscanf(text[at+len(prefix):], "%d", &n)
	}
	return n
}

// mayEnd reports whether the plan allows an end, whatever was killed meanwhile.
func (t *ticket) mayEnd(e runEnd) bool {
	switch how := e.reason(); {
	case how == string(client.Cancelled):
		return t.cancel
	case t.hang:
		return false
	case t.kind == kindJob:
		return how == "interrupted" || e.state == client.Succeeded
	case t.kind == kindBudget && how == "budget_exceeded":
		return true
	case t.fail:
		return how == "agent_failed"
	case t.expected == "another":
		return how == "check_failed"
	}
	return e.state == client.Succeeded && strings.HasSuffix(e.output, t.answer()) && strings.Count(e.output, answerPrefix) == 1
}
