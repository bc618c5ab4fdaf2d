package schema

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// PortRequest names a TCP port on a session's loopback.
type PortRequest struct {
	Port int `json:"port"`
}

// Port says how to reach an HTTP server in a session.
type Port struct {
	// URL holds the token unless the session's ports are public, so a browser can open it.
	URL string `json:"url"`
	// Token opens this port alone, in the header Sandfleet-Port-Token.
	Token string `json:"token"`
}

// PortSettings say how a session's ports are served.
type PortSettings struct {
	// Public serves callers who have no token. The tenant needs allow_public_ports.
	Public bool `json:"public,omitempty"`
	// Host replaces each request's Host header. ${PORT} in it stands for the port.
	Host string `json:"host,omitempty"`
	// StayPaused refuses a request that would otherwise resume the session.
	StayPaused bool `json:"stay_paused,omitempty"`
}

// HostFor returns the Host header for a port, or "" to keep the caller's.
func (s PortSettings) HostFor(port int) string {
	return strings.ReplaceAll(s.Host, "${PORT}", strconv.Itoa(port))
}

// Connection is an open TCP connection to a port.
type Connection struct {
	ID string `json:"id"`
}

// Sending is the next part of what a connection is sent.
type Sending struct {
	Input
	// Offset counts the bytes that were sent before. So a repeated call sends nothing twice.
	Offset int64 `json:"offset,omitempty"`
}

// Received is a part of what a server has sent on a connection.
type Received struct {
	Bytes []byte `json:"base64,omitempty"`
	Next  string `json:"next"`
	// Closed is set once the server will send no more.
	Closed bool `json:"closed,omitempty"`
}

// Egress narrows what a session's network allows, and can add nothing to that. Each entry is a
// host, a pattern such as *.example.com, an address or a CIDR range. In Deny, * is all.
type Egress struct {
	Deny []string `json:"deny,omitempty"`
	// Allow lists the exceptions to Deny.
	Allow []string `json:"allow,omitempty"`
}

// Permits reports whether the rules let a connection go to an address, under a lower-case name.
func (e Egress) Permits(host string, addr netip.Addr) bool {
	return !covers(e.Deny, host, addr) || covers(e.Allow, host, addr)
}

// Excludes reports whether they refuse a name whatever its addresses are.
func (e Egress) Excludes(host string) bool {
	return !e.Permits(host, netip.Addr{}) && !slices.ContainsFunc(e.Allow, func(rule string) bool {
		_, isRange := parseRange(rule)
		return isRange
	})
}

func covers(rules []string, host string, addr netip.Addr) bool {
	return slices.ContainsFunc(rules, func(rule string) bool {
		block, isRange := parseRange(rule)
		suffix, wild := strings.CutPrefix(strings.ToLower(rule), "*")
		return isRange && block.Contains(addr.Unmap()) || wild && strings.HasSuffix(host, suffix) || suffix == host
	})
}

func parseRange(rule string) (netip.Prefix, bool) {
	if addr, err := netip.ParseAddr(rule); err == nil {
		return netip.PrefixFrom(addr.Unmap(), addr.Unmap().BitLen()), true
	}
	block, err := netip.ParsePrefix(rule)
	return block, err == nil
}

var (
	hostRulePattern = regexp.MustCompile(`(?i)^(\*|(\*\.)?([a-z0-9_-]{1,63}\.)*[a-z][a-z0-9_-]{0,62})$`)
	hostPattern     = regexp.MustCompile(`^[A-Za-z0-9._:\[\]-]{0,255}$`)
)

// Validate returns an *Error for an entry that is malformed.
func (e Egress) Validate() error { return first(e.check("")) }

func (e Egress) check(prefix string) *Error {
	return cmp.Or(checkRules(prefix, "deny", e.Deny), checkRules(prefix, "allow", e.Allow))
}

func checkRules(prefix, name string, rules []string) *Error {
	for i, rule := range rules {
		if _, isRange := parseRange(rule); len(rule) > maxLabelBytes || !isRange && !hostRulePattern.MatchString(rule) {
			return invalid(index(prefix+name, i), "is %s; write it like example.com, *.example.com, 192.0.2.1 or 10.0.0.0/8, in ASCII and with no port", quote(rule))
		}
	}
	return checkCount(prefix+name, name, len(rules))
}

func (s PortSettings) check() *Error {
	if !hostPattern.MatchString(s.HostFor(1)) {
		return invalid("ports.host", "is %s; write it like localhost:${PORT}", quote(s.Host))
	}
	return nil
}

// Validate returns an *Error for a port out of bounds.
func (r PortRequest) Validate() error { return first(checkSpan("port", "port", float64(r.Port))) }
