package fcapi

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestRefusalQuotesFirecracker(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"fault_message": "bad snapshot"}`, http.StatusBadRequest)
	}))
	defer server.Close()
	client := New(func(context.Context) (net.Conn, error) { return net.Dial("tcp", server.Listener.Addr().String()) })
	const want = "firecracker PUT /snapshot/load: 400 Bad Request: bad snapshot"
	if err := client.Restore(t.Context(), "/state", "/memory"); err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestConnectLeavesTheGuestsBytes(t *testing.T) {
	for answer, joined := range map[string]bool{"OK 1073741824\nguest": true, "OK 5\nguest": true, "": false, "NO\nand more than that": false} {
		in, sent := strings.NewReader(answer), &strings.Builder{}
		err := Connect(struct {
			io.Reader
			io.Writer
		}{in, sent}, 52)
		rest, _ := io.ReadAll(in)
		if sent.String() != "CONNECT 52\n" || (err == nil) != joined || joined && string(rest) != "guest" {
			t.Errorf("answer %q: sent %q, left %q, error %v", answer, sent, rest, err)
		}
	}
}
