package e2bapi

import (
	"net/http"
	"slices"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/schema"
)

// allTraffic is how E2B writes every destination.
const allTraffic = "0.0.0.0/0"

type networkOptions struct {
	Public *bool          `json:"allowPublicTraffic,omitempty"`
	Host   string         `json:"maskRequestHost,omitempty"`
	Allow  []string       `json:"allowOut,omitempty"`
	Deny   []string       `json:"denyOut,omitempty"`
	Rules  map[string]any `json:"rules,omitempty"`
	Proxy  map[string]any `json:"egressProxy,omitempty"`
}

func replace(list []string, old, with string) []string {
	list = slices.Clone(list)
	for i := range list {
		if list[i] == old {
			list[i] = with
		}
	}
	return list
}

func (n networkOptions) egress(internet *bool) (schema.Egress, error) {
	egress := schema.Egress{Allow: replace(n.Allow, allTraffic, "*"), Deny: replace(n.Deny, allTraffic, "*")}
	if internet != nil && !*internet {
		egress.Deny = []string{"*"}
	}
	switch {
	case len(n.Rules) > 0:
		return egress, unsupported("adding headers with network.rules, which only the operator's policy can do,")
	case len(n.Proxy) > 0:
		return egress, unsupported("network.egressProxy")
	}
	return egress, nil
}

// ports makes them public, as at E2B, wherever the policy allows that.
func (n networkOptions) ports(policy door.Ports, autoResume bool) schema.PortSettings {
	public := policy.CheckPublicPorts() == nil
	if n.Public != nil {
		public = *n.Public
	}
	return schema.PortSettings{Public: public, Host: n.Host, StayPaused: !autoResume}
}

func networkOf(s schema.Session) networkOptions {
	return networkOptions{Public: &s.Ports.Public, Host: s.Ports.Host, Allow: replace(s.Egress.Allow, "*", allTraffic), Deny: replace(s.Egress.Deny, "*", allTraffic)}
}

func updateNetwork(w http.ResponseWriter, r *http.Request, tenant door.Tenant) error {
	var call struct {
		networkOptions
		Internet *bool `json:"allow_internet_access"`
	}
	info, err := readAbout(r, tenant, &call)
	if err != nil {
		return err
	}
	egress, err := call.egress(call.Internet)
	if err == nil {
		_, err = tenant.SetEgress(r.Context(), info.ID, egress)
	}
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}
