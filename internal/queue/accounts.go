package queue

import (
	"errors"
	"regexp"

	"github.com/hashicorp/go-hclog"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sandfleet/sandfleet/schema"
)

// NATS sends an answer to whichever subject the asker names, whatever the asker's
// permissions. Only an account bounds where that can be, and what its users can store. So a
// fleet may keep each tier's streams, subjects and seats in an account of their own, with
// nothing exported. Workers see no difference. A dispatcher connects to every account.

// FleetUser is the dispatchers' user in the account that has the tenants and the
// shared streams. A dispatcher that is given it joins the tiers' accounts too, with the same password.
const FleetUser = dispatcherUser + ".fleet"

func tierUser(tier schema.Tier) string { return dispatcherUser + "." + string(tier) }

var fleetUserInURL = regexp.MustCompile(`(^|,\s*|://)` + regexp.QuoteMeta(FleetUser) + `:`)

// joinTiers gives a dispatcher's store one more for each tier, if the fleet has accounts.
func (s *store) joinTiers(server Server, log hclog.Logger) error {
	if !fleetUserInURL.MatchString(server.URL) {
		return nil
	}
	s.nc.tiers, s.js.tiers = map[schema.Tier]*nats.Conn{}, map[schema.Tier]*store{}
	for _, tier := range schema.Tiers() {
		own := server
		own.URL = fleetUserInURL.ReplaceAllString(server.URL, "${1}"+tierUser(tier)+":")
		account, err := dialStore(own, dispatcherUser, log.With("user", tierUser(tier)))
		if err != nil {
			return err
		}
		s.nc.tiers[tier], s.js.tiers[tier] = account.nc.Conn, account
	}
	return nil
}

func (s *store) hasAccounts() bool { return len(s.js.tiers) > 0 }

// Account returns the tier if it has an account of its own, and otherwise "" for the one that all share.
// What a tier's workers say of tenants is to count only within that.
func (c *Conn) Account(tier schema.Tier) schema.Tier {
	if len(c.nc.tiers) == 0 {
		return ""
	}
	return tier
}

// account returns the store in which a tier's workers have their seats and leases.
func (s *store) account(tier schema.Tier) *store {
	if s.hasAccounts() {
		return s.js.tiers[tier]
	}
	return s
}

// lostInAccount reports whether a tier's own account lacks a stream, which is to stop no other tier.
func (s *store) lostInAccount(err error) bool {
	return s.hasAccounts() && errors.Is(err, jetstream.ErrStreamNotFound)
}
