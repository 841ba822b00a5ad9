package credit

import (
	"math/bits"
	"math/rand/v2"
	"testing"
)

func (s State) times(n int, c Class, quality int) State {
	for range n {
		s = s.Add(c, quality)
	}
	return s
}

func TestWorkedExamples(t *testing.T) {
	echo := State{}.Add(SelfReport, 1000)
	echoes := State{}.times(999, SelfReport, 1000)
	proven := State{}.times(10, SelfReport, 800).times(20, Verified, 0)
	for _, c := range []struct {
		before, after State
		cause         Class
		state         State
		want          Assessment
		reason        string
	}{
		{State{}, echo, SelfReport, State{S: 1, Q: 1000}, Assessment{325, "D", "HIGH", 0, 4.5, 4.5, 0, 4.5, 3.6, 1, 1},
			"Initial assessment: 325; self-reported success; 0 verified, 1 self-reported, 0 failed, 0 false claims"},
		{echo, echo.Add(Failure, 500), Failure, State{S: 1, F: 1, Q: 1000, Recent: 1}, Assessment{318, "D", "HIGH", 0, 2.3, 4.1, 0, 4.5, 2.6, 0.5, 1},
			"Score 325 → 318; failure; 0 verified, 1 self-reported, 1 failed, 0 false claims"},
		{echo, echo.Change(1, SelfReport, Verified, 1000), Verified, State{V: 1}, Assessment{399, "D", "HIGH", 0, 16.7, 16.7, 4.8, 16.7, 14.3, 1, 1},
			"Score 325 → 399; verified success; 1 verified, 0 self-reported, 0 failed, 0 false claims"},
		{echoes, echoes.Add(SelfReport, 1000), SelfReport, State{S: 1000, Q: 1_000_000}, Assessment{573, "B", "ELEVATED", 1000, 49.5, 49.5, 0, 49.5, 39.6, 1, 1},
			"Score 573 → 573; self-reported success; 0 verified, 1000 self-reported, 0 failed, 0 false claims"},
		{proven, proven.Add(FalseClaim, 1000), FalseClaim, State{V: 20, S: 10, X: 1, Q: 8000, Recent: 1}, Assessment{780, "A", "MODERATE", 14000, 76.1, 73, 47.7, 77.4, 69.6, 0.968, 0.933},
			"Score 817 → 780; false claim; 20 verified, 10 self-reported, 0 failed, 1 false claims"},
	} {
		if got, reason := c.after.Assess(), Reason(c.before, c.after, c.cause); c.after != c.state || got != c.want || reason != c.reason {
			t.Errorf("got  %+v %+v %s\nwant %+v %+v %s", c.after, got, reason, c.state, c.want, c.reason)
		}
	}
	if got := proven.Add(Failure, 0).Assess().Score; got != 793 {
		t.Errorf("owning up gives %d, want 793", got)
	}
}

func TestExtremes(t *testing.T) {
	const many = 1_000_000_000
	for state, want := range map[State]struct {
		score, limit int
		rating, risk string
	}{
		{}:                         {300, 0, "D", "HIGH"},
		{S: 1}:                     {316, 0, "D", "HIGH"},
		{S: many, Q: 1000 * many}:  {576, 1000, "B", "ELEVATED"},
		{V: many}:                  {990, 42750, "AAA", "LOW"},
		{X: many, Recent: 0xfffff}: {300, 0, "D", "HIGH"},
	} {
		if a := state.Assess(); a.Score != want.score || a.Limit != want.limit || a.Rating != want.rating || a.RiskLevel != want.risk {
			t.Errorf("%+v: got %+v, want %+v", state, a, want)
		}
	}
}

var classes = []Class{Verified, SelfReport, Failure, FalseClaim}

// temperament picks classes, some of them never and some often.
func temperament(random *rand.Rand) func() Class {
	pool := []Class{classes[random.IntN(4)]}
	for _, c := range classes {
		for range random.IntN(4) * random.IntN(4) {
			pool = append(pool, c)
		}
	}
	return func() Class { return pool[random.IntN(len(pool))] }
}

func TestOneMoreRun(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	for range 1500 {
		s, pick := State{}, temperament(random)
		for range random.IntN(1 << random.IntN(11)) {
			s = s.Add(pick(), random.IntN(1001))
		}
		quality := random.IntN(1001)
		with := func(c Class) int { return s.Add(c, quality).Assess().Score }
		x, f, now, self, v := with(FalseClaim), with(Failure), s.Assess().Score, with(SelfReport), with(Verified)
		if x < 300 || x > f || f > now || now > self || self > v || v > 990 || s.V == 0 && self > 576 {
			t.Fatalf("%+v, quality %d: X %d, F %d, now %d, S %d, V %d", s, quality, x, f, now, self, v)
		}
	}
}

func TestChangesGiveTheStateThatAReplayDoes(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(3, 4))
	for range 100 {
		var s State
		var runs []Class
		var qualities []int
		for range 100 {
			c := classes[random.IntN(4)]
			if len(runs) > 0 && random.IntN(3) == 0 {
				i := random.IntN(len(runs))
				s, runs[i] = s.Change(int64(i+1), runs[i], c, qualities[i]), c
			} else {
				runs, qualities = append(runs, c), append(qualities, random.IntN(1001))
				s = s.Add(c, qualities[len(runs)-1])
			}
			replayed, recent := State{}, 0
			for i, c := range runs {
				replayed = replayed.Add(c, qualities[i])
				if len(runs)-i <= 20 && (c == Failure || c == FalseClaim) {
					recent++
				}
			}
			if s != replayed || bits.OnesCount32(s.Recent) != recent {
				t.Fatalf("%v: got %+v, want %+v with %d recent", runs, s, replayed, recent)
			}
		}
	}
}
