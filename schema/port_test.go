package schema

import (
	"net/netip"
	"testing"
)

func TestEgressRules(t *testing.T) {
	rules := Egress{Deny: []string{"*.Example.com", "10.0.0.0/8", "2001:db8::1", "bad.test"}, Allow: []string{"ok.example.com", "10.1.0.0/16"}}
	for _, c := range []struct {
		host, addr string
		want       bool
	}{
		{"a.b.example.com", "192.0.2.1", false}, {"example.com", "192.0.2.1", true}, {"notexample.com", "192.0.2.1", true},
		{"ok.example.com", "10.0.0.1", true}, {"other.test", "10.0.0.1", false}, {"other.test", "::ffff:10.0.0.1", false},
		{"bad.test", "10.1.2.3", true}, {"bad.test", "192.0.2.1", false}, {"a.bad.test", "192.0.2.1", true}, {"six.test", "2001:db8::1", false},
	} {
		if got := rules.Permits(c.host, netip.MustParseAddr(c.addr)); got != c.want {
			t.Errorf("%s at %s: got %v", c.host, c.addr, got)
		}
	}
	if named := (Egress{Deny: []string{"*"}, Allow: []string{"a.test"}}); !named.Excludes("b.test") || named.Excludes("a.test") || rules.Excludes("bad.test") {
		t.Error("a name is to be looked up only if some address of it could be permitted")
	}
	for _, rule := range []string{"", "a.test:443", "https://a.test", "a.*.test", "10.0.0.0/33", "10.0.0", "é.test"} {
		if (Egress{Deny: []string{rule}}).Validate() == nil {
			t.Errorf("%q was taken", rule)
		}
	}
}
