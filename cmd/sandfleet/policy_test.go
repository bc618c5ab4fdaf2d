package main

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestPolicyCheckAcceptsANewKeyAndLocatesAFault(t *testing.T) {
	execute := func(args ...string) (string, error) {
		var out strings.Builder
		root := rootCommand()
		root.SetOut(&out)
		root.SetErr(&out)
		root.SetArgs(args)
		err := root.Execute()
		return out.String(), err
	}
	out, err := execute("key", "--json")
	var made struct{ Key, SHA256 string }
	if err != nil || json.Unmarshal([]byte(out), &made) != nil {
		t.Fatal(out, err)
	}
	if !regexp.MustCompile(`^e2b_[0-9a-f]{40}$`).MatchString(made.Key) || made.SHA256 != fmt.Sprintf("%x", sha256.Sum256([]byte(made.Key))) {
		t.Fatalf("got %+v", made)
	}

	path := filepath.Join(t.TempDir(), "policy.hcl")
	for listed, want := range map[string]string{made.SHA256: path + " is valid", made.Key: path + ":2:"} {
		if err := os.WriteFile(path, fmt.Appendf(nil, "tenant \"a\" {\napi_key_sha256 = [%q]\n}\n", listed), 0o600); err != nil {
			t.Fatal(err)
		}
		if out, err := execute("policy", "check", path); !strings.HasPrefix(out, want) || (err == nil) != (listed == made.SHA256) {
			t.Errorf("got %q, %v; want %q", out, err, want)
		}
	}
	if err := os.WriteFile(path, fmt.Appendf(nil, "operator \"a\" {\napi_key_sha256 = [%q]\n}\n", made.SHA256), 0o600); err != nil {
		t.Fatal(err)
	}
	if out, err := execute("policy", "check", path); err != nil || !strings.Contains(out, "keys: 1, networks: 0, operators: 1") {
		t.Errorf("an operator gave %q, %v", out, err)
	}
	if _, err := execute("policy", "chek", path); err == nil {
		t.Error("a mistyped subcommand succeeded")
	}
}
