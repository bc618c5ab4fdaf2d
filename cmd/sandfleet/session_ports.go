package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/schema"
)

func idAndPort(example string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 2 || args[0] == "" {
			return fmt.Errorf("name a session and a port, as in `%s ID %s`", cmd.CommandPath(), example)
		}
		return nil
	}
}

func parsePort(text string) (int, error) {
	port, err := strconv.Atoi(text)
	if err != nil {
		return 0, fmt.Errorf("the port %q is not a number", text)
	}
	return port, schema.PortRequest{Port: port}.Validate()
}

func sessionPortCommand() *cobra.Command {
	return fleetCommand("port ID PORT", "Print the URL at which a browser reaches a session's server", idAndPort("8000"), func(f fleetCall, args []string) error {
		number, err := parsePort(args[1])
		if err != nil {
			return err
		}
		port, err := f.Session(args[0]).Port(f.ctx, number)
		if err != nil {
			return err
		}
		return f.ids(port, port.URL)
	})
}

func sessionForwardCommand() *cobra.Command {
	cmd := fleetCommand("forward ID [[ADDRESS:]LOCAL:]PORT", "Carry TCP from a port here to one in a session", idAndPort("5432"), func(f fleetCall, args []string) error {
		last := strings.LastIndex(args[1], ":")
		port, err := parsePort(args[1][last+1:])
		if err != nil {
			return err
		}
		local := args[1]
		if last >= 0 {
			local = local[:last]
		}
		if !strings.Contains(local, ":") {
			local = "127.0.0.1:" + local
		}
		s := f.Session(args[0])
		if _, err := s.Info(f.ctx); err != nil {
			return err
		}
		listener, err := net.Listen("tcp", local)
		if err != nil {
			return fmt.Errorf("%w; choose another port here, as in 0:%d for any that is free", err, port)
		}
		defer context.AfterFunc(f.ctx, func() { _ = listener.Close() })()
		if err := f.ids(map[string]string{"address": listener.Addr().String()}, listener.Addr().String()); err != nil {
			return err
		}
		return f.forward(listener, s, port)
	})
	cmd.Long = `Carry TCP from a port here to one in a session, until Ctrl-C. It prints the address on which
it listens, which is 127.0.0.1 and the same port unless others are given. LOCAL 0 takes any free port.`
	return cmd
}

func (f fleetCall) forward(listener net.Listener, s *client.Session, port int) error {
	var open sync.WaitGroup
	defer open.Wait()
	for {
		local, err := listener.Accept()
		if f.ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		open.Go(func() {
			if err := carry(f.ctx, local.(*net.TCPConn), s, port); err != nil && f.ctx.Err() == nil {
				fmt.Fprintln(f.cmd.ErrOrStderr(), "sandfleet:", err)
			}
		})
	}
}

// carry resets the local connection after a failure, so that its client does not take a part for the whole.
func carry(ctx context.Context, local *net.TCPConn, s *client.Session, port int) error {
	defer local.Close()
	remote, err := s.Dial(ctx, port)
	if err != nil {
		return err
	}
	defer remote.Close()
	defer context.AfterFunc(ctx, func() { _, _ = local.Close(), remote.Close() })()
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		if _, err := io.Copy(remote, local); errors.Is(err, syscall.ECONNRESET) {
			_ = remote.Close()
		}
		_ = remote.CloseWrite()
	}()
	if _, err = io.Copy(local, remote); err == nil {
		_ = local.CloseWrite()
		<-sent
		return nil
	}
	_ = local.SetLinger(0)
	if refusal, ok := errors.AsType[*schema.Error](err); ok {
		return refusal
	}
	return nil
}
