package address

import "net/netip"

// addressClass says whether requests may be sent to an address.
type addressClass int

const (
	public    addressClass = iota
	private                // only with Guard.AllowPrivate
	forbidden              // never
)

// ranges lists the addresses that are not public. The first match wins.
var ranges = []struct {
	prefix netip.Prefix
	class  addressClass
}{
	{netip.MustParsePrefix("::1/128"), private},

	{netip.MustParsePrefix("0.0.0.0/8"), forbidden},
	{netip.MustParsePrefix("169.254.0.0/16"), forbidden},     // link-local, with most clouds' metadata
	{netip.MustParsePrefix("192.0.0.0/24"), forbidden},       // protocol assignments
	{netip.MustParsePrefix("224.0.0.0/3"), forbidden},        // multicast, reserved and broadcast
	{netip.MustParsePrefix("100.100.100.200/32"), forbidden}, // Alibaba's metadata
	{netip.MustParsePrefix("168.63.129.16/32"), forbidden},   // Azure's metadata
	{netip.MustParsePrefix("fd00:ec2::254/128"), forbidden},  // Amazon's metadata
	{netip.MustParsePrefix("fe80::/10"), forbidden},          // link-local
	{netip.MustParsePrefix("ff00::/8"), forbidden},           // multicast

	// These ranges embed an IPv4 address in a format that is obsolete or differs by site.
	{netip.MustParsePrefix("::/96"), forbidden},
	{netip.MustParsePrefix("::ffff:0:0:0/96"), forbidden},
	{netip.MustParsePrefix("64:ff9b:1::/48"), forbidden},
	{netip.MustParsePrefix("2001::/32"), forbidden},

	{netip.MustParsePrefix("127.0.0.0/8"), private},
	{netip.MustParsePrefix("10.0.0.0/8"), private},
	{netip.MustParsePrefix("172.16.0.0/12"), private},
	{netip.MustParsePrefix("192.168.0.0/16"), private},
	{netip.MustParsePrefix("100.64.0.0/10"), private}, // carrier NAT, and Tailscale
	{netip.MustParsePrefix("198.18.0.0/15"), private}, // benchmarking
	{netip.MustParsePrefix("fc00::/7"), private},
	{netip.MustParsePrefix("fec0::/10"), private}, // site-local
}

var (
	nat64     = netip.MustParsePrefix("64:ff9b::/96")
	sixToFour = netip.MustParsePrefix("2002::/16")
)

func classify(addr netip.Addr) addressClass {
	if !addr.IsValid() || addr.Zone() != "" {
		return forbidden
	}
	addr = unwrapIPv4(addr)
	for _, r := range ranges {
		if r.prefix.Contains(addr) {
			return r.class
		}
	}
	return public
}

// unwrapIPv4 returns the IPv4 address embedded in a NAT64, 6to4 or IPv4-mapped address. Other
// addresses are unchanged.
func unwrapIPv4(addr netip.Addr) netip.Addr {
	switch b := addr.As16(); {
	case nat64.Contains(addr):
		return netip.AddrFrom4([4]byte(b[12:]))
	case sixToFour.Contains(addr):
		return netip.AddrFrom4([4]byte(b[2:6]))
	}
	return addr.Unmap()
}
