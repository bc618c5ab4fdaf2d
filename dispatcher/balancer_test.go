package dispatcher

import (
	"os"
	"regexp"
	"testing"
	"time"
)

func TestIdleConnectionsOutlastTheLoadBalancers(t *testing.T) {
	module, err := os.ReadFile("../terraform/modules/aws/balancer.tf")
	if err != nil {
		t.Fatal(err)
	}
	setting := regexp.MustCompile(`(?m)^\s*idle_timeout\s*=\s*(\d+)\s`).FindSubmatch(module)
	if setting == nil {
		t.Fatal("balancer.tf gives no number for idle_timeout")
	}
	if theirs, err := time.ParseDuration(string(setting[1]) + "s"); err != nil || idleTimeout < theirs+time.Minute {
		t.Errorf("the dispatcher closes an idle connection after %v, and the load balancer may use one for %v", idleTimeout, theirs)
	}
}
