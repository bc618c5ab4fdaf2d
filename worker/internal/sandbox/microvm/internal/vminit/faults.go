package vminit

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"strings"
)

// Faults returns how many page faults a guest's kernel has handled since the guest was first saved. conn is a new connection.
// It is for measuring, and only a guest that this release booted is sure to answer.
func Faults(conn io.ReadWriter) (count int64, err error) {
	if err := toFaults.Send(conn); err != nil {
		return 0, err
	}
	err = binary.Read(conn, binary.LittleEndian, &count)
	return count, err
}

func faultsSinceBoot() (count int64) {
	all, _ := os.ReadFile("/proc/vmstat")
	_, rest, _ := strings.Cut(string(all), "\npgfault ")
	_, _ = fmt.Sscan(rest, &count) // it stays 0
	return count
}
