package egress

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"testing"
)

func TestAHostMayAnswerWhileAnUploadGoesOn(t *testing.T) {
	r := newRig(t, "http", `allow = ["127.0.0.1:PORT"]`, func(w http.ResponseWriter, req *http.Request) {
		control := http.NewResponseController(w)
		_, _ = control.EnableFullDuplex(), control.Flush()
		_, _ = io.Copy(w, req.Body)
	})
	conn := r.dialProxy()
	fmt.Fprint(conn, r.expand("POST http://127.0.0.1:PORT/ HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nfirst\r\n"))
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	fmt.Fprint(conn, "4\r\nlast\r\n0\r\n\r\n")
	r.want(describe(response, err), "200 OK|firstlast")
}
