package door

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/sandfleet/sandfleet/schema"
)

// TokenParameter carries a port's token in its URL.
const TokenParameter = "sandfleet_token"

// Ports says how the HTTP servers in sessions are reached.
type Ports interface {
	// Port returns the same answer each time, and does not resume the session.
	Port(ctx context.Context, id string, req schema.PortRequest) (schema.Port, error)
	PortDomain() PortDomain
	// CheckPublicPorts refuses a tenant whose sessions may serve only those who have a token.
	CheckPublicPorts() error
}

// PortDomain is the domain under which each port of each session has a host, and so an origin, of its own.
type PortDomain struct {
	Scheme string
	// Host may end in a port.
	Host string
}

// URL returns the address of a session's port.
func (d PortDomain) URL(id string, port int) *url.URL {
	return &url.URL{Scheme: d.Scheme, Host: fmt.Sprintf("%d-%s.%s", port, id, d.Host), Path: "/"}
}

// portLabel is loose, so that the API answers under no host that looks like a port's.
var portLabel = regexp.MustCompile(`^([0-9]+)-([a-z0-9-]+)$`)

// ParseHost reports whether a request's Host is that of a session's port, if perhaps not of one that exists.
func (d PortDomain) ParseHost(host string) (id string, port int, ok bool) {
	label, domain, _ := strings.Cut(hostname(host), ".")
	match := portLabel.FindStringSubmatch(label)
	if match == nil || domain != hostname(d.Host) {
		return "", 0, false
	}
	if port, _ = strconv.Atoi(match[1]); strconv.Itoa(port) != match[1] {
		port = 0
	}
	return match[2], port, true
}

func hostname(host string) string {
	return strings.ToLower(strings.TrimSuffix((&url.URL{Host: host}).Hostname(), "."))
}

// PortToken returns what opens one port of a session.
func PortToken(s schema.Session, port int) string {
	mac := hmac.New(sha256.New, []byte(s.PortToken))
	fmt.Fprint(mac, port, " ", s.ID)
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil)[:24])
}
