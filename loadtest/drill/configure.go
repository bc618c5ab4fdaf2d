package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/sandfleet/sandfleet/internal/launch"
)

const (
	loadTenant    = "load"
	ballastTenant = "ballast"
	noisyTenant   = "noisy"
	workerUser    = "worker-process"

	certificateFile = "certificate.pem"
	keyFile         = "key.pem"
	policyFile      = "policy.hcl"
)

const tenantBlock = `tenant %q {
  api_key_sha256 = ["%x"]
  max_store_mb   = %d
  %s
}
`

const serverConfig = `server_name: %[1]s
listen: %[2]q
http: %[3]q
include "permissions.conf"
tls { cert_file: %[4]q, key_file: %[5]q }
jetstream { store_dir: %[6]q, max_file_store: %[7]d, sync_interval: always }
cluster {
  name: drill
  listen: %[8]q
  routes: [%[9]s]
  authorization { user: route, password: %[10]q }
  tls { cert_file: %[4]q, key_file: %[5]q, ca_file: %[4]q }
}
`

// configure writes every file that the nodes need, and sets their commands.
func (c *cluster) configure() error {
	c.passwords = map[string]string{}
	var passwordEnv []string
	for user, variable := range map[string]string{
		dispatcher: "DISPATCHER", workerUser: "WORKER_PROCESS", loadTenant: "TENANT_LOAD", ballastTenant: "TENANT_BALLAST",
		noisyTenant: "TENANT_NOISY", "route": "ROUTE",
	} {
		// NATS would read a leading digit as the start of a number.
		c.passwords[user] = "p" + rand.Text()
		passwordEnv = append(passwordEnv, "SANDFLEET_NATS_PASSWORD_"+variable+"="+c.passwords[user])
	}
	tenant := func(name string, storeMB int, more string) string {
		return fmt.Sprintf(tenantBlock, name, sha256.Sum256([]byte(c.passwords[name])), storeMB, more)
	}
	// The ballast is to meet the limit of the store, and not one of its own.
	policy := tenant(loadTenant, c.storeMB, "") + tenant(ballastTenant, c.storeMB, "max_running = 1") + tenant(noisyTenant, c.noisyMB, "")
	if err := c.write(policyFile, []byte(policy)); err != nil {
		return err
	}
	printer := exec.Command(c.launcher.Sandfleet, "nats-permissions", "--config", c.launcher.Path(policyFile), "--tiers", "process",
		"--partitions", strconv.Itoa(c.partitions))
	printer.Stderr = os.Stderr
	permissions, err := printer.Output()
	if err != nil {
		return fmt.Errorf("sandfleet nats-permissions: %w", err)
	}
	// With the host's libraries, every session would hold pandas in its memory.
	venv := exec.Command("python3", "-m", "venv", "--without-pip", c.launcher.Path("venv"))
	problems := []error{c.write("permissions.conf", permissions), c.writeCertificate(), launch.Run(venv)}
	for _, n := range c.servers {
		n.argv, n.env = []string{c.launcher.NATS, "--config", c.launcher.Path(n.name + ".conf")}, passwordEnv
		problems = append(problems, c.write(n.name+".conf", c.serverConfig(n)))
	}
	collectEvery := 2*time.Second + time.Duration(c.sessions)*250*time.Millisecond
	for _, n := range c.dispatchers {
		c.connect(n, dispatcher, "--listen", n.address, "--replicas", "3", "--max-store-mb", strconv.Itoa(c.storeMB),
			"--partitions", strconv.Itoa(c.partitions), "--collect-every", collectEvery.String())
	}
	for _, n := range c.workers {
		c.connect(n, workerUser, "--name", n.name, "--data-dir", c.launcher.Path(n.name), "--tiers", "process",
			"--slots", strconv.Itoa(workerSlots), "--drain-timeout", (15*time.Second + c.movingTime()).String(),
			"--cache-mb", "1024", "--max-sessions", strconv.Itoa(c.sessions+1+noisySessions), "--audit-log", c.auditLog(n), "--python", c.launcher.Path("venv", "bin", "python3"))
	}
	return errors.Join(problems...)
}

func (c *cluster) auditLog(n *node) string { return c.launcher.Path("logs", n.name+".audit") }

func (c *cluster) connect(n *node, user string, args ...string) {
	n.argv = append([]string{c.launcher.Sandfleet, n.role, "--config", c.launcher.Path(policyFile), "--nats-ca", c.launcher.Path(certificateFile)}, args...)
	n.env = []string{"SANDFLEET_NATS_URL=" + c.natsURL(user)}
}

func (c *cluster) serverConfig(n *node) []byte {
	var routes []string
	for _, peer := range c.servers {
		routes = append(routes, fmt.Sprintf(`"nats://route:%s@%s"`, c.passwords["route"], peer.routeAddress))
	}
	return fmt.Appendf(nil, serverConfig, n.name, n.address, n.monitorAddress, c.launcher.Path(certificateFile), c.launcher.Path(keyFile),
		c.launcher.Path(n.name), c.storeMB<<20, n.routeAddress, strings.Join(routes, ", "), c.passwords["route"])
}

// writeCertificate makes one self-signed certificate that all servers share.
func (c *cluster) writeCertificate() error {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(0, 1, 0),
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	template.Subject.CommonName = "sandfleet drill"
	for _, n := range c.servers {
		template.IPAddresses = append(template.IPAddresses, net.ParseIP(n.host.ip))
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return err
	}
	key, err := x509.MarshalPKCS8PrivateKey(private)
	return errors.Join(err,
		c.write(certificateFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})),
		c.write(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
}

func (c *cluster) write(name string, content []byte) error {
	return os.WriteFile(c.launcher.Path(name), content, 0o600)
}
