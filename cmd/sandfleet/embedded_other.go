//go:build !linux

package main

import (
	"context"
	"errors"

	"github.com/sandfleet/sandfleet/schema"
)

func startEmbedded(context.Context, schema.Tier, string) (url string, stop func(), err error) {
	return "", nil, errors.New("sandboxes need Linux; run `sandfleet dev` on a Linux machine, and set SANDFLEET_URL to its address")
}
