package sandboxtest

import (
	"archive/zip"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/internal/config"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/egress"
	"github.com/sandfleet/sandfleet/worker/internal/engine"
)

const egressToken = "Bearer only-on-the-worker"

// egressProgram is all in one sandbox, since each is slow under emulation.
const egressProgram = `
import http.server, os, socket, ssl, subprocess, sys, threading, urllib.request, requests
plain, tunneled, private, unlisted, workers, slow = sys.argv[1:]

def shell(*argv):
    return subprocess.run(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout

def by_urllib(url, ca):
    return urllib.request.urlopen(url, context=ca and ssl.create_default_context(cafile=ca)).read().decode()

def by_requests(url, ca):
    return requests.get(url, verify=ca or True).text

def by_curl(url, ca):
    return shell("curl", "-sS", url, *(["--cacert", ca] if ca else []), *(["-i"] if unlisted in url else []))

for get in by_urllib, by_requests, by_curl:
    print(get.__name__, get(plain, None), get(tunneled, "host.pem"), get(private, None), end="")
    for scheme in "http://", "https://":
        try: answer = get(scheme + unlisted, None)
        except OSError as error: answer = str(error)
        print("", "told" if unlisted + " is not allowed" in answer else answer, end="")
    print()

def pip(index):
    return shell("pip", "install", "--disable-pip-version-check", "--retries=1", "--index-url", index, "greeting")

if slow == "1":
    answer = pip("https://" + unlisted)
    assert unlisted + " is not allowed" in answer, answer
answer = pip(private + "/simple")
assert "Successfully installed" in answer, answer
print(shell("python3", "-c", "import greeting"), end="")

own = http.server.HTTPServer(("127.0.0.1", int(workers.rpartition(":")[2])), http.server.SimpleHTTPRequestHandler)
own.RequestHandlerClass.log_message = lambda *_: None
threading.Thread(target=own.serve_forever, daemon=True).start()
print("own:", by_curl(f"localhost:{own.server_port}/host.pem", None) == open("host.pem").read())
print("direct:", socket.socket().connect_ex(("127.0.0.1", int(plain.rpartition(":")[2]))) == 0)
print("token:", "only-on" + "-the-worker" in str(os.environ) + open(os.environ["SSL_CERT_FILE"]).read())
`

func (r rig) egress(t *testing.T) {
	plain, tunneled, private := httptest.NewServer(index()), httptest.NewTLSServer(index()), httptest.NewTLSServer(index())
	// A name that is not allowed is never looked up.
	const unlisted = "unlisted.invalid:8080"
	workers := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("an unlisted port of the worker's was reached") }))
	var hosts []string
	for _, server := range []*httptest.Server{plain, tunneled, private, workers} {
		defer server.Close()
		hosts = append(hosts, server.Listener.Addr().String())
	}
	dir := t.TempDir()
	hostCA := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: private.Certificate().Raw})
	must(t, os.WriteFile(dir+"/host.pem", hostCA, 0o600))
	must(t, os.WriteFile(dir+"/token", []byte(egressToken), 0o600))
	network := r.network(t, fmt.Sprintf(`
		allow   = [%q, %q, %q]
		ca_file = "host.pem"
		credential %[3]q {
			header    = "Authorization"
			from_file = "token"
		}`, hosts[0], hosts[1], hosts[2]), dir)

	request := python(egressProgram)
	request.Args = []string{plain.URL, tunneled.URL, private.URL, unlisted, hosts[3], fmt.Sprint(r.Slow)}
	request.Files = []schema.InputFile{{Path: "host.pem", Bytes: hostCA}}
	check{stdout: strings.ReplaceAll("by_urllib*by_requests*by_curl*", "*", " stranger stranger member told told\n") +
		"installed\nown: True\ndirect: False\ntoken: False\n",
	}.verify(t, r.runJob(t.Context(), t, engine.Job{Request: request, Network: network.Network}))
	equal(t, "report", fmt.Sprint(network.proxy.Report()), fmt.Sprint(egress.Report{Contacted: hosts[:3], Refused: []string{unlisted}}))
}

// index tells a caller whether it sent the token, and if so serves it one package.
func index() http.HandlerFunc {
	const wheel = "/greeting-1.0-py3-none-any.whl"
	return func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != egressToken:
			fmt.Fprint(w, "stranger")
		case r.URL.Path == "/simple/greeting/":
			fmt.Fprintf(w, `<!DOCTYPE html><a href=%q>greeting</a>`, wheel)
		case r.URL.Path == wheel:
			writeWheel(w)
		default:
			fmt.Fprint(w, "member")
		}
	}
}

func writeWheel(w io.Writer) {
	wheel := zip.NewWriter(w)
	defer wheel.Close()
	for name, text := range map[string]string{
		"greeting.py":                     "print('installed')\n",
		"greeting-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n",
		"greeting-1.0.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		"greeting-1.0.dist-info/RECORD":   "",
	} {
		if file, err := wheel.Create(name); err == nil {
			fmt.Fprint(file, text)
		}
	}
}

// profile is a network and its proxy.
type profile struct {
	*engine.Network
	proxy *egress.Proxy
}

// network opens a profile with the given settings, whose files are in dir.
func (r rig) network(t *testing.T, settings, dir string) profile {
	policy, err := config.Parse(filepath.Join(dir, "policy.hcl"), []byte("network \"test\" {\n"+settings+"\n}"))
	must(t, err)
	network := policy.Networks["test"]
	proxy, err := egress.Open(network, hclog.NewNullLogger())
	must(t, err)
	t.Cleanup(proxy.Close)
	return profile{&engine.Network{Serve: proxy.Serve, CA: proxy.CA(), ListsLoopback: proxy.ListsLoopback(), Env: network.Env, Inside: proxy.SetInside}, proxy}
}
