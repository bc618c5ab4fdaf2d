package runcmd

import (
	"errors"
	"slices"
	"strings"

	"github.com/sandfleet/sandfleet/schema"
)

// RefusesModes reports whether err is from a fleet of a release that has no file
// modes. Any other accepts the one mode that Inputs sets.
func RefusesModes(err error) bool {
	refusal, ok := errors.AsType[*schema.Error](err)
	return ok && refusal.Code == schema.CodeInvalidRequest && strings.HasPrefix(refusal.Field, "files[") && strings.HasSuffix(refusal.Field, "].mode")
}

// WithoutModes returns req with no mode on any file.
func WithoutModes(req schema.Request) schema.Request {
	req.Files = slices.Clone(req.Files)
	for i := range req.Files {
		req.Files[i].Mode = ""
	}
	return req
}
