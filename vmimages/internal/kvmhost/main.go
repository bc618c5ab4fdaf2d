//go:build linux

// Kvmhost runs a program on an emulated machine that has KVM, Firecracker, pure
// cgroup v2 and one image, so that real Firecracker can be tested anywhere.
//
//	kvmhost [-image NAME] [-forward ADDRESS]... [-with PROGRAM]... PROGRAM [ARG]...
//
// PROGRAM must be static, or a script. It runs as root, with its output and exit code passed
// on and SIGINT and SIGTERM passed in. Nothing that it writes is kept. This same
// binary is the machine's init, and the two speak yamux over a virtio serial port.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

// initVariable is set, by the kernel's command line, inside the machine.
const initVariable = "KVMHOST_INIT"

type options struct {
	image    string
	memoryMB int
	forwards []string
	helpers  []string
	argv     []string
}

func main() {
	if os.Getenv(initVariable) != "" {
		beInit()
	}
	var o options
	flag.StringVar(&o.image, "image", "base", "the installed `image` to make available")
	flag.IntVar(&o.memoryMB, "memory-mb", 12288, "the machine's memory, of which only what it touches is taken")
	flag.Func("forward", "a TCP `address` here that leads to the same address inside", func(address string) error {
		o.forwards = append(o.forwards, address)
		return nil
	})
	flag.Func("with", "another `program` to put on the machine's PATH", func(program string) error {
		o.helpers = append(o.helpers, program)
		return nil
	})
	flag.Parse()
	if o.argv = flag.Args(); len(o.argv) == 0 {
		fmt.Fprintln(os.Stderr, "usage: kvmhost [flags] PROGRAM [ARG]...")
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	code, err := emulate(ctx, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "kvmhost:", err)
		code = 1
	}
	os.Exit(code)
}
