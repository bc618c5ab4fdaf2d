package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/nats-io/nats.go"
	"github.com/spf13/pflag"

	"github.com/sandfleet/sandfleet/internal/queue"
)

type natsFlags struct{ url, creds, ca, cert, key string }

func (f *natsFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&f.url, "nats", "", "`URL` of NATS, or several with commas between; may hold user:password@ (default $SANDFLEET_NATS_URL)")
	flags.StringVar(&f.creds, "nats-creds", "", "NATS credentials `file`, with a JWT and a seed")
	flags.StringVar(&f.ca, "nats-ca", "", "PEM `file` of the authority that signed NATS's certificate")
	flags.StringVar(&f.cert, "nats-cert", "", "PEM `file` of a client certificate for NATS")
	flags.StringVar(&f.key, "nats-key", "", "PEM `file` of that certificate's key")
}

func (f *natsFlags) server() (queue.Server, error) {
	server := queue.Server{URL: cmp.Or(f.url, os.Getenv("SANDFLEET_NATS_URL"))}
	if server.URL == "" {
		return server, errors.New("say where NATS is, as in --nats nats://127.0.0.1:4222; `sandfleet dev` needs none")
	}
	if (f.cert == "") != (f.key == "") {
		return server, errors.New("a client certificate needs both --nats-cert and --nats-key")
	}
	if f.creds != "" {
		if _, err := os.Stat(f.creds); err != nil {
			return server, fmt.Errorf("--nats-creds: %w", err)
		}
		server.Options = append(server.Options, nats.UserCredentials(f.creds))
	}
	if f.ca != "" {
		server.Options = append(server.Options, nats.RootCAs(f.ca))
	}
	if f.cert != "" {
		server.Options = append(server.Options, nats.ClientCert(f.cert, f.key))
	}
	return server, nil
}
