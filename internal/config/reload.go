package config

import "errors"

// CheckReplaces refuses a file that would open a fleet which old keeps closed, as one does that
// is read while it is being written.
func (f *File) CheckReplaces(old *File) error {
	const fix = "; to shut the last caller out, give its tenant a new key, and to open the fleet, restart"
	switch {
	case f.Keyless() && !old.Keyless():
		return errors.New("it gives no tenant an API key, which would let anyone in" + fix)
	case len(f.Tenants) == 0 && len(old.Tenants) > 0:
		return errors.New("it has no tenant, which would let anyone in with no limits" + fix)
	}
	if _, open := old.Tenants[DefaultTenant]; f.Keyless() && len(old.Tenants) > 0 && !open {
		if _, opens := f.Tenants[DefaultTenant]; opens {
			return errors.New(`it has a tenant "default" and no API key, which would let anyone in` + fix)
		}
	}
	return nil
}
