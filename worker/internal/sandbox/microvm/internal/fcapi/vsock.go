package fcapi

import (
	"bytes"
	"fmt"
	"io"
)

// Connect asks Firecracker to join conn, a new connection to Machine.Vsock, to a
// port of the guest. It reads nothing beyond Firecracker's answer.
func Connect(conn io.ReadWriter, port uint32) error {
	if _, err := fmt.Fprintf(conn, "CONNECT %d\n", port); err != nil {
		return err
	}
	answer := make([]byte, len("OK 4294967295\n"))
	for n := range answer {
		if _, err := io.ReadFull(conn, answer[n:n+1]); err != nil {
			return fmt.Errorf("connect to vsock port %d: %w", port, err)
		}
		if answer[n] == '\n' && bytes.HasPrefix(answer, []byte("OK ")) {
			return nil
		}
	}
	return fmt.Errorf("connect to vsock port %d: the answer was %q", port, answer)
}
