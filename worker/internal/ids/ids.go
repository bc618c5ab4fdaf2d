// Package ids gives sandboxes uids that nothing else on the host has. The kernel
// counts some resources by uid, so sharing one would let sandboxes starve each other.
//
// All come from above 0x70000000, which neither people nor systemd are given.
package ids

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"syscall"
)

// The first id of a range is for an agent that has a user namespace above its programs'.
// The sandbox's own ids follow, and are the same for users and groups.
const (
	// Span is the length of a range.
	Span = 1 << 16
	// Root is the sandbox's id 0, and Count how many it has: up to nobody, 65534.
	Root, Count = 1, Span - 1
	// User is the sandbox's user, as programs see it.
	User = 1000
)

const (
	firstRange, ranges = 0x7300_0000, 2560
	firstUID, uids     = 2_100_000_000, 1 << 20
)

// Claim is a uid, or the first of a range.
type Claim struct {
	ID int
	// An abstract socket holds the claim, and so it ends with the worker.
	socket net.PacketConn
}

// Release lets another sandbox have the ids.
func (c Claim) Release() error { return c.socket.Close() }

// One claims a single uid.
func One() (Claim, error) { return claim(firstUID, uids, 1) }

// Range claims Span ids.
func Range() (Claim, error) { return claim(firstRange, ranges, Span) }

func claim(first, count, step int) (Claim, error) {
	start := rand.IntN(count)
	for n := range count {
		id := first + (start+n)%count*step
		socket, err := net.ListenPacket("unixgram", fmt.Sprintf("@sandfleet-uid-%d", id))
		if !errors.Is(err, syscall.EADDRINUSE) {
			return Claim{id, socket}, err
		}
	}
	return Claim{}, fmt.Errorf("this host has ids for %d such sandboxes, and all are in use", count)
}
