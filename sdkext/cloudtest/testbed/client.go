//go:build integration && linux

package testbed

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
)

// ClientCPU is the MHz that every client offers.
const ClientCPU = 1000

// clientHCL leaves on no fingerprint that would look beyond this machine, but
// for GCE's, which is pointed at a fake. The collector's disk limits are
// lifted because a full CI disk would make it remove stopped tasks at once.
const clientHCL = `
name               = %q
leave_on_interrupt = true
leave_on_terminate = true

client {
  enabled                  = true
  servers                  = [%q]
  node_class               = %q
  cpu_total_compute        = %d
  memory_total_mb          = 4096
  network_interface        = "lo"
  max_kill_timeout         = "10m"
  gc_disk_usage_threshold  = 100
  gc_inode_usage_threshold = 100
  %s

  drain_on_shutdown {
    deadline = "1h"
  }

  options = {
    "driver.allowlist"     = "raw_exec"
    "fingerprint.denylist" = "env_aws,env_azure,env_digitalocean,consul,vault,bridge"
  }
}

plugin "raw_exec" {
  config {
    enabled = true
    %s
  }
}
`

type client struct {
	*process
	metadata *httptest.Server
}

// StartClient runs a client that takes itself to be on a Compute Engine
// machine, and has its name. It may be called from any goroutine.
func (n *Nomad) StartClient(m cloudtest.Machine, class string) { n.startClient(m, class, "") }

// hostHCL is what a client needs for tasks that listen and that use a volume.
const hostHCL = `
  min_dynamic_port = %d
  max_dynamic_port = %d

  host_volume %q {
    path      = %q
    read_only = true
  }
`

// StartHost runs a client that has no class, and offers a directory as a host
// volume. Its tasks get ports that no other client on this machine gives out.
func (n *Nomad) StartHost(t testing.TB, m cloudtest.Machine, volume, dir string) {
	t.Helper()
	first, last := ReservePorts(t)
	n.startClient(m, "", fmt.Sprintf(hostHCL, first, last, volume, dir))
}

func (n *Nomad) startClient(m cloudtest.Machine, class, moreHCL string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.clients == nil {
		return // The test is over.
	}
	cgroups := ""
	if n.Minor < 7 {
		cgroups = "no_cgroups = true" // Later versions reject the key.
	}
	metadata := httptest.NewServer(gceMetadata(m))
	agent, _, err := n.startAgent(fmt.Sprintf(clientHCL, m.Name, n.rpcAddress, class, ClientCPU, moreHCL, cgroups),
		"GCE_ENV_URL="+metadata.URL+"/",
		// The Docker driver looks for its containers even though it is not allowed.
		"DOCKER_HOST=tcp://"+n.nowhere.Listener.Addr().String(),
		"AWS_ENV_URL="+n.nowhere.URL+"/latest", "AZURE_ENV_URL="+n.nowhere.URL+"/", "DO_ENV_URL="+n.nowhere.URL+"/")
	if err != nil {
		metadata.Close()
		n.t.Errorf("starting the client of %s: %v", m.Name, err)
		return
	}
	n.clients[m.Name] = &client{agent, metadata}
}

// StopClient kills a machine's client and all its tasks. It may be called from any goroutine.
func (n *Nomad) StopClient(m cloudtest.Machine) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.stopClient(m.Name)
}

// SignalClient sends a signal to a client, and not to its tasks. SIGINT or SIGTERM
// makes it drain itself and exit, and SIGSTOP makes it silent until SIGCONT.
func (n *Nomad) SignalClient(t testing.TB, name string, signal os.Signal) {
	t.Helper()
	n.mu.Lock()
	defer n.mu.Unlock()
	require.NoError(t, n.clients[name].cmd.Process.Signal(signal))
}

func (n *Nomad) stopClients() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for name := range n.clients {
		n.stopClient(name)
	}
	n.clients = nil
}

func (n *Nomad) stopClient(name string) {
	c := n.clients[name]
	if c == nil {
		return
	}
	delete(n.clients, name)
	if n.t.Failed() {
		n.t.Logf("the last output of the client %s:\n%s", name, c.tail())
	}
	if err := c.stop(); err != nil {
		n.t.Errorf("stopping the client %s: %v", name, err)
	}
	c.metadata.Close()
}

// gceMetadata answers in the forms of the real metadata server, so that Nomad
// derives the node's attributes itself.
func gceMetadata(m cloudtest.Machine) http.HandlerFunc {
	values := map[string]string{
		"id":                  m.ID,
		"hostname":            m.Name + "." + m.Zone + ".c.acme.internal",
		"zone":                "projects/123456789/zones/" + m.Zone,
		"machine-type":        "projects/123456789/machineTypes/" + m.Type,
		"network-interfaces/": "[]",
		"tags":                "[]",
		"attributes/":         "{}",
	}
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, cmp.Or(values[strings.TrimPrefix(r.URL.Path, "/")], "unknown"))
	}
}
