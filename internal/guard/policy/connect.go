package policy

import (
	"cmp"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"reins/internal/core/run"
)

// Packages is the host that stands for this machine's package registries.
const Packages = "@packages"

// Connection describes a CONNECT request, apart from its host.
type Connection struct {
	// Method and Path, which is still escaped, are empty for a tunnel whose requests are not seen.
	Method, Path string
	// Reading is set for a GET or a HEAD that sends no content.
	Reading bool
	// ToRegistry is set if the request goes to one of the package registries.
	ToRegistry bool
}

// splitHost separates a host from its port, which is "" if there is none.
func splitHost(host string) (name, port string) {
	if name, port, err := net.SplitHostPort(host); err == nil {
		return name, port
	}
	return host, ""
}

// MatchHost reports whether a pattern covers a host and its port. A pattern with no port covers 80
// and 443.
func MatchHost(pattern, host string) bool { return destinationMatchLevel(pattern, host) == exactMatch }

// destinationMatchLevel lets an ask or deny rule that names no port match every port.
func destinationMatchLevel(pattern, host string) matchLevel {
	name, wanted := splitHost(pattern)
	_, port := splitHost(host)
	level := hostMatchLevel(name, host)
	switch usual := port == "" || port == "80" || port == "443"; {
	case pattern == "", wanted == "*", wanted == port, wanted == "" && usual, port == "" && (wanted == "80" || wanted == "443"):
		return level
	case wanted == "":
		return min(level, broadMatch)
	}
	return noMatch
}

func connectMatchLevel(rule run.Rule, r Request) matchLevel {
	level := destinationMatchLevel(rule.Host, r.Host)
	switch {
	case rule.Host != Packages:
	case !r.ToRegistry:
		return noMatch
	case r.Reading:
		level = exactMatch
	default:
		level = broadMatch
	}
	switch {
	case rule.Method == "" && rule.Path == "":
		return level
	case r.Method == "":
		return min(level, possibleMatch)
	case rule.Method != "" && !strings.EqualFold(rule.Method, r.Method):
		return noMatch
	case rule.Method != "" && isReadingMethod(r.Method) && !r.Reading: // as with a body, or a WebSocket
		level = min(level, broadMatch)
	}
	return min(level, urlPathMatchLevel(rule.Path, r.Connection.Path))
}

func isReadingMethod(method string) bool { return method == "GET" || method == "HEAD" }

// urlPathMatchLevel trusts only a path that every server reads the same way.
func urlPathMatchLevel(pattern, escaped string) matchLevel {
	if pattern == "" {
		return exactMatch
	}
	plain, ok := PlainPath(escaped)
	if !ok || strings.Contains(strings.ToLower(escaped), "%2f") {
		return possibleMatch
	}
	return pathMatchLevel(pattern, plain)
}

// PlainPath unescapes a URL's path. ok is false if a server might take it for a path in another folder.
func PlainPath(escaped string) (plain string, ok bool) {
	plain, err := url.PathUnescape(cmp.Or(escaped, "/"))
	ambiguous := strings.ContainsAny(plain, `\;%`) || strings.Contains(plain, "//") || strings.ContainsFunc(plain, unicode.IsControl)
	return plain, err == nil && !ambiguous && strings.HasPrefix(plain, "/") && !strings.Contains(plain+"/", "/../") && !strings.Contains(plain+"/", "/./")
}

// Inspects reports whether a policy needs to see each request to a host in order to judge it.
func Inspects(p run.Policy, host string, isRegistry bool) bool {
	return slices.ContainsFunc(p.Rules, func(rule run.Rule) bool {
		if rule.Host == Packages {
			return isRegistry
		}
		return rule.Action == run.ActionConnect && rule.Method+rule.Path != "" && destinationMatchLevel(rule.Host, host) != noMatch
	})
}

// HostProblem says what is wrong with a pattern for a host and its port, or is empty.
func HostProblem(pattern string) string {
	name, port := splitHost(pattern)
	number, err := strconv.ParseUint(port, 10, 16)
	badPort := port != "*" && (err != nil || number == 0 || strconv.FormatUint(number, 10) != port) && name != pattern
	if badPort || !isHostPattern(name) {
		return `must be a host with no scheme or path, such as "*.example.com" or "example.com:8443"; write an international name in its xn-- form`
	}
	return ""
}

// ExactHostProblem is HostProblem for a pattern that must name hosts with one owner.
func ExactHostProblem(pattern string) string {
	name, _ := splitHost(pattern)
	domain, isWildcard := strings.CutPrefix(name, "*.")
	if strings.Contains(domain, "*") || isWildcard && !strings.Contains(domain, ".") {
		return "could be anybody's host: a * may stand only for a subdomain, as in *.example.com"
	}
	return HostProblem(pattern)
}
