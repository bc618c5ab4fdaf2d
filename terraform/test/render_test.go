//go:build deploy && linux

package test

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/sandfleet/sandfleet/e2e/fleettest"
)

type object = map[string]any

func readFile(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	check(t, err)
	return data
}

// freePorts returns ports that were free together a moment ago.
func freePorts(t *testing.T, n int) (ports []int) {
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		defer listener.Close()
		ports = append(ports, listener.Addr().(*net.TCPAddr).Port)
	}
	return ports
}

// serveArtifacts serves archives laid out as their makers' are. Only sandfleet
// and nats-server are started, so the other programs just print their names.
func serveArtifacts(t *testing.T, caFile string) (artifacts object, serve func(name string, data []byte) object) {
	natsServer, err := exec.LookPath("nats-server")
	check(t, err)
	mux := http.NewServeMux()
	server := httptest.NewTLSServer(mux)
	t.Cleanup(server.Close)
	check(t, os.WriteFile(caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))

	archive := func(files map[string][]byte) []byte {
		var packed bytes.Buffer
		w := tar.NewWriter(&packed)
		for name, data := range files {
			check(t, w.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(data))}))
			_, err := w.Write(data)
			check(t, err)
		}
		check(t, w.Close())
		return packed.Bytes()
	}
	says := func(name string) []byte { return []byte("#!/bin/sh\necho " + name + "\n") }
	serve = func(name string, data []byte) object {
		mux.HandleFunc("/"+name, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(data) })
		return object{"url": server.URL + "/" + name, "sha256": fmt.Sprintf("%X", sha256.Sum256(data))}
	}
	artifacts = object{}
	for name, data := range map[string][]byte{
		"sandfleet":  archive(map[string][]byte{"sandfleet_1.0.0_linux_amd64/sandfleet": readFile(t, fleettest.Binary(t))}),
		"nats":       archive(map[string][]byte{"nats-server-v2-linux-amd64/nats-server": readFile(t, natsServer)}),
		"runc":       says("runc"),
		"containerd": archive(map[string][]byte{"bin/containerd": says("containerd"), "bin/containerd-shim-runc-v2": says("shim")}),
		"firecracker": archive(map[string][]byte{
			"release/firecracker-v1.16.1-x86_64": says("firecracker"), "release/firecracker-v1.16.1-x86_64.debug": nil,
			"release/firecracker_spec-v1.16.1.yaml": nil, "release/jailer-v1.16.1-x86_64": says("jailer"),
		}),
	} {
		artifacts[name] = serve(name, data)
	}
	return artifacts, serve
}

// awsFiles returns what the AWS module adds to the hosts of its groups.
func awsFiles(t *testing.T) object {
	paths, err := filepath.Glob("../modules/aws/files/*")
	check(t, err)
	files := object{}
	for _, path := range paths {
		folder := "/usr/lib/sandfleet/"
		if filepath.Ext(path) != "" {
			folder = "/etc/systemd/system/"
		}
		files[folder+filepath.Base(path)] = string(readFile(t, path))
	}
	return files
}

// render applies the provider-neutral module, and returns each host's user data.
func render(t *testing.T, variables object) (userData map[string]string) {
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS("../modules/hosts")))
	encoded, err := json.Marshal(variables)
	check(t, err)
	check(t, os.WriteFile(filepath.Join(dir, "terraform.tfvars.json"), encoded, 0o600))
	command(t, "terraform", "-chdir="+dir, "apply", "-auto-approve", "-input=false", "-no-color")
	var state struct {
		Outputs struct {
			CloudInit struct{ Value map[string]string } `json:"cloud_init"`
		}
	}
	check(t, json.Unmarshal(readFile(t, filepath.Join(dir, "terraform.tfstate")), &state))
	return state.Outputs.CloudInit.Value
}

// boot checks user data against cloud-init's schema, and writes its files.
func (h *host) boot(userData string) {
	schema, err := jsonschema.NewCompiler().Compile(os.Getenv("CLOUD_INIT_SCHEMA"))
	check(h.t, err)
	var document any
	check(h.t, yaml.Unmarshal([]byte(userData), &document))
	check(h.t, schema.Validate(document))
	if !strings.HasPrefix(userData, "#cloud-config\n") || schema.Validate(object{"write_files": 1}) == nil {
		h.t.Fatal("the header is missing, or the schema accepts anything")
	}
	var config struct {
		Files  []struct{ Path, Content, Permissions string } `yaml:"write_files"`
		Runcmd [][]string
	}
	check(h.t, yaml.Unmarshal([]byte(userData), &config))
	for _, word := range config.Runcmd[0] {
		h.firstBoot = append(h.firstBoot, h.moved(word))
	}
	for _, file := range config.Files {
		mode, err := strconv.ParseUint(file.Permissions, 8, 32)
		check(h.t, err)
		h.place(file.Path, file.Content, os.FileMode(mode))
		if strings.HasPrefix(file.Path, "/usr/lib/sandfleet/get-") {
			command(h.t, "shellcheck", h.path(file.Path))
		}
	}
}
