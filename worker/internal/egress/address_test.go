package egress

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/internal/config"
)

// These tests ask the rule about addresses. They connect to none.

func TestPublic(t *testing.T) {
	closed := `0.0.0.0 0.1.2.3 127.0.0.1 127.255.0.9 10.1.2.3 172.16.0.1 172.31.255.255 192.168.1.1 169.254.169.254
		100.64.0.1 100.100.100.200 168.63.129.16 192.0.0.192 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255
		:: ::1 fe80::1 fe80::1%eth0 fec0::1 fd00:ec2::254 ff02::1 ::ffff:127.0.0.1 ::ffff:169.254.169.254 ::10.0.0.1
		64:ff9b::a9fe:a9fe 64:ff9b:1::1 2002:7f00:1:: 2001::1`
	open := `1.1.1.1 172.32.0.1 100.128.0.1 2606:4700::1 2001:4860::1 ::ffff:1.1.1.1 64:ff9b::101:101`
	for list, want := range map[string]bool{closed: false, open: true} {
		for text := range strings.FieldsSeq(list) {
			if got := public(netip.MustParseAddr(text)); got != want {
				t.Errorf("%s: got %v", text, got)
			}
		}
	}
}

func TestAddressesOfAName(t *testing.T) {
	p := open(t, `allow = ["*.a.test:443", "localhost:443", "10.0.0.5:443", "10.0.0.6:80"]`)
	for _, c := range []struct{ host, answers, want string }{
		{"x.a.test", "1.1.1.1", "[1.1.1.1]"},
		{"x.a.test", "169.254.169.254 1.1.1.1 ::1", "[1.1.1.1]"},
		{"x.a.test", "10.0.0.5", "[10.0.0.5]"},
		{"x.a.test", "10.0.0.6", "does not list literally"},
		{"x.a.test", "::ffff:169.254.169.254", "does not list literally"},
		{"localhost", "127.0.0.1", "does not list literally"},
		{"x.a.test", "", "does not resolve"},
		{"10.0.0.5", "never asked", "[10.0.0.5]"},
		{"b.test", "never asked", "not allowed"},
	} {
		p.lookup = func(context.Context, string, string) (answers []netip.Addr, _ error) {
			for text := range strings.FieldsSeq(c.answers) {
				answers = append(answers, netip.MustParseAddr(text))
			}
			return answers, nil
		}
		addrs, err := p.addresses(t.Context(), config.Endpoint{Host: c.host, Port: 443})
		if got := fmt.Sprint(addrs, err); !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
