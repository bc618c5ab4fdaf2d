package egress

import (
	"io"
	"net/http"
	"net/http/httputil"
	"sync/atomic"
)

// pass sends a request on, and its answer back, as they come.
func pass(proxy httputil.ReverseProxy, w http.ResponseWriter, r *http.Request) {
	// A server may answer before it has the whole request. net/http would
	// hold that answer back, and take the rest of the body from the server.
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/1 always can
	body, passed := &upload{ReadCloser: r.Body}, *r
	passed.Body = body

	// ReverseProxy leaves the connection open if a server switches to a protocol that was not asked for.
	answer := io.Closer(http.NoBody)
	defer func() { answer.Close() }()

	vet := proxy.ModifyResponse
	proxy.ModifyResponse = func(response *http.Response) error {
		if response.StatusCode == http.StatusSwitchingProtocols {
			answer = response.Body
		} else if r.ContentLength != 0 && !body.ended.Load() {
			response.Header.Set("Connection", "close") // or the rest could be read as a request
		}
		if vet == nil {
			return nil
		}
		return vet(response)
	}
	proxy.FlushInterval, proxy.ErrorLog = -1, silent
	w.Header()["Content-Type"] = nil // or net/http would guess one
	proxy.ServeHTTP(w, &passed)
}

// upload is a request's body.
type upload struct {
	io.ReadCloser
	ended atomic.Bool
}

func (u *upload) Read(b []byte) (int, error) {
	n, err := u.ReadCloser.Read(b)
	if err == io.EOF {
		u.ended.Store(true)
	}
	return n, err
}
