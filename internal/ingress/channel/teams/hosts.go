package teams

import (
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// microsoftConnectors take tokens of the public cloud. They are named in full,
// since anybody can have a name under trafficmanager.net.
var microsoftConnectors = []string{"https://smba.trafficmanager.net", "https://smba.infra.gcc.teams.microsoft.com"}

// hosts are the configured origins. With Microsoft's, they are all that an
// address in an activity may lead to.
type hosts []string

func newHosts(addresses []string) (h hosts) {
	for _, address := range addresses {
		if o := origin(strings.TrimSpace(address)); o != "" {
			h = append(h, o)
		}
	}
	return h
}

// isConnector reports whether an address may be given the bot's token.
func (h hosts) isConnector(address string) bool {
	o := origin(address)
	return slices.Contains(microsoftConnectors, o) || slices.Contains(h, o)
}

// isDrive reports whether an address is in a OneDrive. Those get no token.
func (h hosts) isDrive(address string) bool {
	o := origin(address)
	return strings.HasPrefix(o, "https://") && strings.HasSuffix(o, ".sharepoint.com") || slices.Contains(h, o)
}

// checkRedirect holds each step of a download to the rules of the first.
func (h hosts) checkRedirect(req *http.Request, via []*http.Request) error {
	req.Header.Del("Referer") // a OneDrive address holds a credential
	switch address := req.URL.String(); {
	case len(via) > 5:
		return errors.New("it was redirected too often")
	case h.isConnector(address):
		return nil
	case h.isDrive(address):
		req.Header.Del("Authorization")
		return nil
	}
	return errElsewhere
}

var errElsewhere = errors.New("it is kept outside Teams and OneDrive")

// origin returns an address's scheme, host and port, or "".
func origin(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.User != nil {
		return ""
	}
	return u.Scheme + "://" + strings.ToLower(u.Host)
}

// tamperproof reports whether what comes from an address is safe from others on the network.
func tamperproof(address string) bool {
	u, err := url.Parse(address)
	if err != nil {
		return false
	}
	ip, _ := netip.ParseAddr(u.Hostname())
	return u.Scheme == "https" || u.Hostname() == "localhost" || ip.IsLoopback()
}
