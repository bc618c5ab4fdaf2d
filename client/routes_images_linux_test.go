package client_test

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/sandfleet/sandfleet/e2e/fleettest"
)

func expectStatus(t *testing.T, status int, says, method, path, body string, headers ...string) http.Header {
	t.Helper()
	req := must(http.NewRequestWithContext(t.Context(), method, dev.URL+path, strings.NewReader(body)))
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if answer := string(must(io.ReadAll(response.Body))); response.StatusCode != status || !strings.Contains(answer, says) {
		t.Errorf("%s %s %.200q got %d %.500q", method, path, body, response.StatusCode, answer)
	}
	return response.Header
}

func TestStatusesOfTheRoutesForImages(t *testing.T) {
	c := connect(t, dev.URL)
	push(t, c, "plain/name", fleettest.Layer(t, map[string]string{"a": "b"}))
	location := expectStatus(t, 201, `"scope":"fleet"`, "POST", "/v1/images", `{"name": "plain/name/archive", "image": "plain/name"}`).Get("Location")
	expectStatus(t, 200, `"name":"plain/name/archive"`, "GET", location, "")
	expectStatus(t, 200, `"name":"plain/name/archive"`, "GET", "/v1/images/plain/name%2Farchive", "")
	expectStatus(t, 200, `"name":"plain/name"`, "GET", "/v1/images/plain/name:latest", "")
	expectStatus(t, 200, `ref.name":"plain/name"`, "GET", "/v1/images/plain/name/archive", "")
	expectStatus(t, 200, `ref.name":"plain/name/archive"`, "GET", "/v1/images/plain/name/archive/archive", "")
	expectStatus(t, 200, "", "HEAD", "/v1/images/plain/name/archive", "")
	expectStatus(t, 404, "", "HEAD", "/v1/images/none/archive", "")
	expectStatus(t, 404, `no image \"archive\"`, "GET", "/v1/images/archive", "")
	expectStatus(t, 405, "use GET", "DELETE", "/v1/images/plain/name/archive", "")
	expectStatus(t, 204, "", "DELETE", "/v1/images/plain/name", "")
	expectStatus(t, 400, "did you mean dockerfile", "POST", "/v1/images", `{"name": "a", "dockerfil": "FROM a"}`)
	expectStatus(t, 400, `"line":2`, "POST", "/v1/images", `{"name": "a", "dockerfile": "FROM scratch\nFROB"}`)

	pushShell(t, c)
	const build = `{"name": "a", "dockerfile": "FROM shell\nRUN echo $((6 * 7)); exit %d"}`
	expectStatus(t, 201, `"cached":false`, "POST", "/v1/images", fmt.Sprintf(build, 0))
	expectStatus(t, 200, `"result":{"name":"a"`, "POST", "/v1/images", fmt.Sprintf(build, 0), "Accept", "text/event-stream")
	expectStatus(t, 422, `"line":2,"output":"42\n"`, "POST", "/v1/images", fmt.Sprintf(build, 1))
	expectStatus(t, 200, "event: error\n", "POST", "/v1/images", fmt.Sprintf(build, 1), "Accept", "text/event-stream")
}

func TestACompressedLayerIsStoredAsItsTar(t *testing.T) {
	for encoding, compress := range map[string]func(io.Writer) io.WriteCloser{
		"gzip": func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) },
		"zstd": func(w io.Writer) io.WriteCloser { return must(zstd.NewWriter(w)) },
	} {
		layer := fleettest.Layer(t, map[string]string{"compressed": encoding})
		var packed bytes.Buffer
		w := compress(&packed)
		must(w.Write(layer))
		must(0, w.Close())
		path := "/v1/layers/" + digestOf(layer)
		expectStatus(t, 400, "uncompressed", "POST", "/v1/layers", packed.String())
		expectStatus(t, 400, "cannot be read as "+encoding, "PUT", path, string(layer), "Content-Encoding", encoding)
		expectStatus(t, 400, "cannot be read as "+encoding, "PUT", path, packed.String()[:packed.Len()-3], "Content-Encoding", encoding)
		expectStatus(t, 400, "gzip or zstd", "PUT", path, "", "Content-Encoding", "br")
		expectStatus(t, 404, "", "HEAD", path, "")
		expectStatus(t, 200, fmt.Sprint(`"size_bytes":`, len(layer)), "PUT", path+"?tier=process", packed.String(), "Content-Encoding", strings.ToUpper(encoding))
		expectStatus(t, 200, "", "HEAD", path, "")
	}
}

func TestALayerMayPassTheLimitOnBodies(t *testing.T) {
	layer := fleettest.Layer(t, map[string]string{"zeros": string(make([]byte, 65<<20))})
	expectStatus(t, 200, digestOf(layer), "POST", "/v1/layers", string(layer))
}

func TestALayerIsRefusedBeforeItsBody(t *testing.T) {
	good := digestOf(nil)
	for head, status := range map[string]int{
		good + " HTTP/1.1\r\nContent-Length: 40000000000":                            413,
		"sha256:abc HTTP/1.1\r\nContent-Length: 1000\r\nContent-Encoding: gzip":      400,
		good + "?tier=microvm HTTP/1.1\r\nContent-Length: 1\r\nExpect: 100-continue": 503,
	} {
		conn := must(net.Dial("tcp", strings.TrimPrefix(dev.URL, "http://")))
		fmt.Fprintf(conn, "PUT /v1/layers/%s\r\nHost: localhost\r\n\r\n", head)
		line := must(bufio.NewReader(conn).ReadString('\n'))
		if conn.Close(); !strings.Contains(line, fmt.Sprint(" ", status, " ")) {
			t.Errorf("%q got %q", head, line)
		}
	}
}
