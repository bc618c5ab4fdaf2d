package main

import (
	"context"
	"fmt"
	"os"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/schema"
)

// connect returns a client of the fleet that the environment names, or else of
// a throwaway fleet with that tier and image, which release stops.
func connect(ctx context.Context, tier schema.Tier, image string) (fleet *client.Client, release func(), err error) {
	if os.Getenv("SANDFLEET_URL") != "" || os.Getenv("SANDFLEET_API_KEY") != "" {
		return connectStanding()
	}
	url, stop, err := startEmbedded(ctx, tier, image)
	if err != nil {
		if image != "" {
			err = fmt.Errorf("%w; if it is an image of a running fleet, such as `sandfleet dev`, set SANDFLEET_URL", err)
		}
		return nil, nil, err
	}
	if fleet, err = client.New(url, client.WithRetries(0)); err != nil {
		stop()
		return nil, nil, err
	}
	return fleet, func() { fleet.Close(); stop() }, nil
}

// connectStanding is connect with `sandfleet dev` in place of the throwaway fleet.
func connectStanding() (fleet *client.Client, release func(), err error) {
	fleet, err = client.New("")
	return fleet, func() { fleet.Close() }, err
}
