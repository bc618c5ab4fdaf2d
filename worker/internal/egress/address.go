package egress

import (
	"context"
	"net/http"
	"net/netip"
	"slices"

	"github.com/sandfleet/sandfleet/internal/config"
)

var (
	globalIPv6 = netip.MustParsePrefix("2000::/3")
	nat64      = netip.MustParsePrefix("64:ff9b::/96")

	// reserved is what netip takes for global unicast though no public host has it.
	reserved = []netip.Prefix{
		netip.MustParsePrefix("0.0.0.0/8"),
		netip.MustParsePrefix("100.64.0.0/10"),    // carrier NAT, overlay networks, Alibaba's metadata
		netip.MustParsePrefix("168.63.129.16/32"), // Azure's host agent
		netip.MustParsePrefix("192.0.0.0/24"),
		netip.MustParsePrefix("192.0.2.0/24"),
		netip.MustParsePrefix("192.88.99.0/24"),
		netip.MustParsePrefix("198.18.0.0/15"),
		netip.MustParsePrefix("198.51.100.0/24"),
		netip.MustParsePrefix("203.0.113.0/24"),
		netip.MustParsePrefix("240.0.0.0/4"),
		netip.MustParsePrefix("2001::/23"), // Teredo among others
		netip.MustParsePrefix("2001:db8::/32"),
		netip.MustParsePrefix("2002::/16"), // 6to4, which can wrap any IPv4 address
		netip.MustParsePrefix("3fff::/20"),
	}
)

// public reports whether an address belongs to the open internet.
func public(addr netip.Addr) bool {
	addr = addr.Unmap()
	if nat64.Contains(addr) {
		addr = netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	if !addr.IsGlobalUnicast() || addr.IsPrivate() || addr.Is6() && !globalIPv6.Contains(addr) {
		return false
	}
	return !slices.ContainsFunc(reserved, func(block netip.Prefix) bool { return block.Contains(addr) })
}

// addresses returns where the proxy may connect for a target. The caller dials
// these very addresses, so a name cannot change between check and use. A name
// that is not allowed is never looked up, which keeps data out of DNS too.
func (p *Proxy) addresses(ctx context.Context, target config.Endpoint) ([]netip.Addr, error) {
	if err := p.admit(target); err != nil {
		return nil, err
	}
	if addr, literal := target.Addr(); literal {
		return []netip.Addr{addr}, nil
	}
	answers, err := p.lookup(ctx, "ip", target.Host)
	if err != nil || len(answers) == 0 {
		return nil, failed("the name %s does not resolve on the worker", target.Host)
	}
	answers = slices.DeleteFunc(answers, func(addr netip.Addr) bool {
		return !public(addr) && !p.network.Allows(config.AddrEndpoint(addr, target.Port))
	})
	if len(answers) == 0 {
		return nil, refused(http.StatusForbidden, "%s resolves to a private, loopback or link-local address, which network %q does not list literally", target, p.network.Name)
	}
	return answers, nil
}

// admit applies the rules that need no lookup.
func (p *Proxy) admit(target config.Endpoint) error {
	if !p.network.Allows(target) {
		return refused(http.StatusForbidden, "%s is not allowed by network %q; ask the operator to add it to the allow list", target, p.network.Name)
	}
	return p.afford(1)
}

// ListsLoopback reports whether the allow list names the worker's loopback, for
// which a program must then use the proxy and not its sandbox's own.
func (p *Proxy) ListsLoopback() bool {
	return slices.ContainsFunc(p.network.Allow, config.Endpoint.IsLoopback)
}
