package pid1

import (
	"net"
	"testing"
	"time"

	"github.com/sandfleet/sandfleet/worker/internal/agent"
)

func TestRunningSudosDoNotHoldUpTheNext(t *testing.T) {
	address := &net.UnixAddr{Name: t.TempDir() + "/sudo", Net: "unix"}
	listener, err := net.ListenUnix("unix", address)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	// No process can have this id, and none of them ends before the test.
	const pid = 1 << 30
	deaths := make(chan agent.Death)
	defer close(deaths)
	go acceptSudos(listener, func(*net.UnixConn) (int, <-chan agent.Death, error) { return pid, deaths, nil })
	for i := range mostStarting + 1 {
		conn, err := net.DialUnix("unix", nil, address)
		if err == nil {
			defer conn.Close()
			_ = conn.SetDeadline(time.Now().Add(time.Minute))
			_, err = conn.Read(make([]byte, 1))
		}
		if err != nil {
			t.Fatalf("sudo %d: %v", i+1, err)
		}
	}
}
