package config

import (
	"bytes"
	"crypto/sha256"
	"os"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/sandfleet/sandfleet/schema"
)

const fixture = "testdata/v1.hcl"

var version1 = &File{
	Tenants: map[string]Tenant{"acme": {
		Name: "acme", KeyHashes: []KeyHash{sha256.Sum256([]byte("secret"))},
		DefaultTier: schema.TierMicroVM, MinimumTier: schema.TierContainer,
		Images: []string{"data", "base"}, MaxRunning: 32, MaxQueued: 10000, Networks: []string{"github"},
		MaxLimits: schema.Limits{TimeoutMS: 60000, CPUMS: 20000, CPUs: 1.5, MemoryMB: 2048, Processes: 64, DiskMB: 1024, OutputBytes: 4096},
	}},
	Networks: map[string]Network{"github": {
		Name:     "github",
		Allow:    []Endpoint{{"api.github.com", 443}, {"*.githubusercontent.com", 443}, {"fd00::1", 8080}},
		MaxBytes: 1000000, MaxConnections: 8, CAFile: "testdata/roots.pem",
		Credentials: map[Endpoint]Credential{{"api.github.com", 443}: {Header: "Authorization", FromFile: "/run/secrets/github"}},
	}},
}

func TestVersion1ReadsTheSameFromAnyEditor(t *testing.T) {
	plain, err := os.ReadFile(fixture)
	if err != nil {
		t.Fatal(err)
	}
	plain = append([]byte("# café\n"), plain...)
	encodings := map[string]encoding.Encoding{
		"UTF-8":             unicode.UTF8,
		"UTF-8 with BOM":    unicode.UTF8BOM,
		"UTF-16LE with BOM": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE with BOM": unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
		"UTF-16LE":          unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM),
		"UTF-16BE":          unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
		"Windows-1252":      charmap.Windows1252,
	}
	for name, enc := range encodings {
		for _, lineEnd := range []string{"\n", "\r\n", "\r"} {
			raw, err := enc.NewEncoder().Bytes(bytes.ReplaceAll(plain, []byte("\n"), []byte(lineEnd)))
			if err != nil {
				t.Fatal(err)
			}
			if got, err := Parse(fixture, raw); err != nil || !reflect.DeepEqual(got, version1) {
				t.Errorf("%s with %q: got %+v, %v", name, lineEnd, got, err)
			}
		}
	}
}

// Dropping the zero bytes of UTF-16 would pass the test above, and not this one.
func TestUTF16WithNoMarkKeepsTextBeyondASCII(t *testing.T) {
	const text = "# 上海\nnetwork \"n\" {\nallow = [\"bücher.test:443\"]\nca_file = \"/根.pem\"\n}\n"
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		raw, err := unicode.UTF16(order, unicode.IgnoreBOM).NewEncoder().Bytes([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		file, err := Parse("p.hcl", raw)
		if err != nil || file.Networks["n"].CAFile != "/根.pem" || file.Networks["n"].Allow[0].Host != "xn--bcher-kva.test" {
			t.Errorf("got %+v, %v", file, err)
		}
	}
}

func TestANetworkSetsVariables(t *testing.T) {
	file, err := Parse("p.hcl", []byte("network \"n\" {\nallow = []\nenv = { PIP_INDEX_URL = \"http://a.test/é\", PIP_RETRIES = 0 }\n}"))
	if want := map[string]string{"PIP_INDEX_URL": "http://a.test/é", "PIP_RETRIES": "0"}; err != nil || !reflect.DeepEqual(file.Networks["n"].Env, want) {
		t.Errorf("got %+v, %v", file, err)
	}
}

func TestOperatorsAndRegistries(t *testing.T) {
	file, err := Parse("p.hcl", []byte(`registries = ["GHCR.io", "127.0.0.1:5000"]`+"\n"+`operator "ann" { api_key_sha256 = ["`+strings.Repeat("00", 32)+`"] }`))
	if err != nil || !reflect.DeepEqual(file.Registries, []string{"ghcr.io", "127.0.0.1:5000"}) ||
		!reflect.DeepEqual(file.Operators, map[string][]KeyHash{"ann": {{}}}) || !file.Keyless() {
		t.Errorf("got %+v, %v", file, err)
	}
}

func TestFaultsNameTheLineAndTheFix(t *testing.T) {
	hash := `"` + strings.Repeat("ab", 32) + `"`
	tenant := func(body string) string { return "tenant \"a\" {\n" + body + "\n}\n" }
	network := func(body string) string { return "network \"n\" {\n" + body + "\n}\n" }
	credential := func(target, header string) string {
		return "credential \"" + target + "\" {\nheader = \"" + header + "\"\nfrom_file = \"f\"\n}\n"
	}
	for _, c := range []struct{ text, line, says string }{
		{"version = 2\nnovel = 1", "1", "upgrade sandfleet"},
		{`{"tenant": {}}`, "1", "looks like JSON"},
		{"ab\x00\x00", "1", "save it as UTF-8"},
		{"\x00", "1", "save it as UTF-8"},
		{"\xff\xfe\x00\x00#\x00\x00\x00", "1", "save it as UTF-8"},
		{tenant(`allow_root = "microvm"`), "2", "bool"},
		{network("allow = []\nenv = [\"A=b\"]"), "3", "map"},
		{network("allow = []\nenv = { \"A=B\" = \"c\" }"), "3", `the name "A=B"`},
		{network("allow = []\nenv = { A = \"\\u0000\" }"), "3", "env.A holds a NUL"},
		{network("allow = []\nenv = { A = null }"), "3", "null"},
		{"\ntenant \"a\" {", "2", "Unclosed"},
		{"tenant “a” {}", "1", "quotes"},
		{`tenant "Acme.*" {}`, "1", "lower-case"},
		{tenant("") + tenant(""), "4", "defined twice"},
		{tenant("max_runnng = 1"), "2", `"max_running"`},
		{tenant("max_running = 0"), "2", "above 0"},
		{tenant("max_session_lifetime_ms = 0"), "2", "above 0"},
		{tenant("max_session_lifetime_ms = 10000000000000"), "2", "in milliseconds"},
		{tenant("default_limits {\nmemory_mb = 200\n}\nmax_limits { memory_mb = 100 }"), "3", "default_limits.memory_mb is over max_limits.memory_mb"},
		{tenant("default_limits {\ncpus = 100000\n}"), "3", "default_limits.cpus is"},
		{tenant("max_images = 0"), "2", "max_images must be above 0"},
		{`operator "ann" {}`, "1", "has no api_key_sha256"},
		{tenant("api_key_sha256 = ["+hash+"]") + "operator \"a\" { api_key_sha256 = [" + hash + "] }", "4", `tenant "a" has this key already`},
		{`registries = ["https://ghcr.io/acme"]`, "1", "no scheme, path or wildcard"},
		{tenant("max_store_mb = 0"), "2", "max_store_mb must be above 0"},
		{tenant("max_store_mb = 10000000000000"), "2", "in MiB"},
		{tenant("max_queued = 1.5"), "2", "whole number"},
		{tenant("max_limits {\nmemory_mb = -1\n}"), "3", "memory_mb must be above 0"},
		{tenant("max_limits {\nmemory_mb = \"2GB\"\n}"), "3", "number"},
		{tenant("default_tier = microvm"), "2", "double quotes"},
		{tenant(`minimum_tier = "vm"`), "2", `"microvm"`},
		{tenant("default_tier = \"process\"\nminimum_tier = \"microvm\""), "2", "weaker"},
		{tenant("images = []"), "2", "nothing could run"},
		{tenant(`networks = "n"`), "2", "must be a list"},
		{tenant("networks = [\n\"nope\"]"), "3", "not defined"},
		{tenant(`e2b_network = "n"`), "2", "not granted"},
		{tenant("networks = [null]"), "2", "null"},
		{tenant(`api_key_sha256 = ["e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"]`), "2", "empty key"},
		{tenant("api_key_sha256 = ["+hash+"]") + `tenant "b" { api_key_sha256 = [` + hash + `] }`, "4", "has this key already"},
		{network(""), "1", "needs a list of hosts"},
		{network(`allow = ["pypi.org"]`), "2", "example.com:443"},
		{network(`allow = ["https://pypi.org"]`), "2", "no scheme"},
		{network(`allow = ["pypi.org:70000"]`), "2", "1 to 65535"},
		{network(`allow = ["*:443"]`), "2", "only for subdomains"},
		{network(`allow = ["*.10.0.0.1:443"]`), "2", "only for subdomains"},
		{network("allow = []\n" + credential("a.test:443", "X")), "3", "add it to allow"},
		{network("allow = [\"*.a.test:443\"]\n" + credential("*.a.test:443", "X")), "3", "one host"},
		{network("allow = [\"a.test:443\"]\n" + credential("a.test:443", "Authorization: Bearer")), "4", "bare name"},
		{network("allow = [\"a.test:443\"]\n" + credential("a.test:443", "X") + credential("A.test:443", "Y")), "7", "keep one"},
	} {
		_, err := Parse("p.hcl", []byte(c.text))
		if err == nil || !strings.HasPrefix(err.Error(), "p.hcl:"+c.line+":") || !strings.Contains(err.Error(), c.says) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%q\ngot %v\nwant one fault, on line %s, that says %q", c.text, err, c.line, c.says)
		}
	}
}

func TestEveryFaultIsListedAndNoKeyIsQuoted(t *testing.T) {
	_, err := Parse("p.hcl", []byte("tenant \"a\" {\nmax_running = 0\napi_key_sha256 = [\"e2b_0123abcd\"]\n}"))
	if err == nil {
		t.Fatal("no error")
	}
	lines := strings.Split(err.Error(), "\n")
	if len(lines) != 2 || !strings.HasPrefix(lines[1], "p.hcl:3:") || strings.Contains(err.Error(), "0123abcd") {
		t.Error(err)
	}
}

func TestPlainHTTPCarriesACredentialOnlyWhereItIsExpected(t *testing.T) {
	for target, want := range map[string]bool{"a.test:443": false, "10.0.0.1:8443": false, "a.test:80": true, "127.0.0.1:9000": true} {
		file, err := Parse("p.hcl", []byte("network \"n\" {\nallow = [\""+target+"\"]\ncredential \""+target+"\" {\nheader = \"X\"\nfrom_file = \"f\"\n}\n}"))
		if err != nil {
			t.Fatal(err)
		}
		network := file.Networks["n"]
		if got := network.Credentials[network.Allow[0]].PlainHTTP; got != want {
			t.Errorf("%s: got %v", target, got)
		}
	}
}

func TestAllows(t *testing.T) {
	file, err := Parse("p.hcl", []byte(`network "n" { allow = ["*.a.test:443", "b.test:80", "bücher.test:443", "10.0.0.1:80"] }`))
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]bool{
		"x.a.test:443": true, "x.y.A.test.:443": true, "b.test:80": true, "xn--bcher-kva.test:443": true, "[::ffff:10.0.0.1]:80": true,
		"a.test:443": false, "xa.test:443": false, "x.a.test:80": false, "x.a.test.c.test:443": false, "x.b.test:80": false,
		"*.a.test:443": false, ".a.test:443": false, "c.test@x.a.test:443": false, "c.test#.a.test:443": false,
		"012.0.0.1:80": false, "167772161:80": false, "0xa.1:80": false,
	} {
		target, err := ParseEndpoint(text)
		if got := err == nil && file.Networks["n"].Allows(target); got != want {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
}
