package container

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"syscall"
)

// Containers take uids from a range that neither people nor systemd are given.
const firstUID, uidCount = 2_100_000_000, 1 << 20

// reserveUID returns a uid that no other live container on this host has. The
// kernel counts some resources by uid, so sharing one would let sandboxes starve
// each other. An abstract socket holds the claim, and so it ends with the worker.
func reserveUID() (uid int, release func() error, err error) {
	for range 100 {
		uid = firstUID + rand.IntN(uidCount)
		var claim net.PacketConn
		if claim, err = net.ListenPacket("unixgram", fmt.Sprintf("@sandfleet-uid-%d", uid)); err == nil {
			return uid, claim.Close, nil
		}
		if !errors.Is(err, syscall.EADDRINUSE) {
			break
		}
	}
	return 0, nil, err
}
