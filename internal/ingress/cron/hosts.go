package cron

import (
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

const (
	// maxHosts is how many hosts a schedule can be granted.
	maxHosts     = 32
	maxHostBytes = 253
)

// normalizeHosts validates a schedule's hosts, and returns them in lower case with no repeats.
func normalizeHosts(hosts []string) (normal []string, err error) {
	if len(hosts) > maxHosts {
		return nil, invalid("hosts has %d entries, over the limit of %d: join some with a pattern like *.example.com", len(hosts), maxHosts)
	}
	for _, host := range hosts {
		host = strings.ToLower(strings.TrimSpace(host))
		if problem := hostProblem(host); problem != "" {
			return nil, invalid("hosts: %.80q %s", host, problem)
		}
		if !slices.Contains(normal, host) {
			normal = append(normal, host)
		}
	}
	return normal, nil
}

// hostProblem says what keeps a text from being a host pattern with an optional port, or is empty.
func hostProblem(host string) string {
	const notAHost = "is not a host: write one like example.com, *.example.com or example.com:8443, with no scheme or path, " +
		"and an international name in its xn-- form"
	if strings.ContainsAny(host, "/%") {
		return notAHost
	}
	if name, port, err := net.SplitHostPort(host); err == nil {
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
			return "has a port that is not a number from 1 to 65535"
		}
		host = name
	}
	_, notAddress := netip.ParseAddr(host)
	switch {
	case notAddress == nil:
	case host == "", len(host) > maxHostBytes, strings.Trim(host, "abcdefghijklmnopqrstuvwxyz0123456789-_.*") != "":
		return notAHost
	case strings.Trim(host, "*.") == "":
		return "would grant every host: name those that the schedule needs"
	}
	return ""
}
