package client_test

import (
	"log"
	"os"
	"testing"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/e2e/fleettest"
)

// dev is the keyless fleet that the tests and examples share.
var dev *fleettest.Fleet

func TestMain(m *testing.M) {
	var err error
	if dev, err = fleettest.StartDev("--slots", "4"); err != nil {
		log.Fatal(err)
	}
	defer dev.Stop()
	os.Setenv("SANDFLEET_URL", dev.URL)
	m.Run()
}

// must stops a test at an error that it does not expect.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func connect(t *testing.T, url string, opts ...client.Option) *client.Client {
	c := must(client.New(url, opts...))
	t.Cleanup(func() { c.Close() })
	return c
}

// overBoth runs a test once for each transport.
func overBoth(t *testing.T, test func(t *testing.T, c *client.Client)) {
	t.Run("http", func(t *testing.T) { test(t, connect(t, dev.URL)) })
	t.Run("nats", func(t *testing.T) { test(t, connect(t, dev.NATSURL)) })
}
