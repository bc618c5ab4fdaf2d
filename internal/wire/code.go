package wire

import "github.com/sandfleet/sandfleet/schema"

// HasCode reports whether err is a refusal with that code. An error that is no
// refusal counts as the one that Refusal makes of it.
func HasCode(err error, code schema.Code) bool { return err != nil && Refusal(err).Code == code }
