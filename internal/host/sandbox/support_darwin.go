package sandbox

func probe() proven {
	found := prove(method{}, true)
	if found.Reason != "" {
		found.Reason = "Seatbelt failed its test: " + found.Reason + "; Reins cannot use it from inside another sandbox"
	}
	return found
}

func checkMachine() error { return Support().check() }

// systemAttempts returns none, because macOS has no other way to connect than those that every system has.
func systemAttempts(*proof, string) []attempt { return nil }

var systemActions map[action]func(target string) error
