package cron

import (
	"slices"
	"strings"

	"reins/internal/guard/policy"
)

// maxHosts is how many hosts a schedule can be granted.
const maxHosts = 32

// normalizeHosts validates a schedule's hosts, and returns them in lower case with no repeats.
func normalizeHosts(hosts []string) (normal []string, err error) {
	if len(hosts) > maxHosts {
		return nil, invalid("hosts has %d entries, over the limit of %d: join some with a pattern like *.example.com", len(hosts), maxHosts)
	}
	for _, host := range hosts {
		host = strings.ToLower(strings.TrimSpace(host))
		if problem := policy.ExactHostProblem(host); problem != "" {
			return nil, invalid("hosts: %.80q %s", host, problem)
		}
		if !slices.Contains(normal, host) {
			normal = append(normal, host)
		}
	}
	return normal, nil
}
