//go:build integration && linux

package testbed

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/uuid"
	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const commonHCL = `
data_dir             = %q
bind_addr            = "127.0.0.1"
disable_update_check = true

advertise {
  http = "127.0.0.1"
  rpc  = "127.0.0.1"
  serf = "127.0.0.1"
}

ports {
  http = %d
  rpc  = %d
  serf = %d
}

acl {
  enabled = %t
}

consul {
  address          = %q
  auto_advertise   = false
  server_auto_join = false
  client_auto_join = false
}
`

const serverHCL = `
server {
  enabled          = true
  bootstrap_expect = 1
  heartbeat_grace  = %q
}
`

// longGrace keeps a starved client from being taken for dead.
const longGrace = "10m"

// Nomad is a one-server cluster.
type Nomad struct {
	Address string
	// Minor is the 6 of 1.6.3.
	Minor int
	// Admin holds AdminToken, a management token.
	Admin      *api.Client
	AdminToken string

	t          testing.TB
	program    string
	acls       bool
	rpcAddress string
	// nowhere answers 404 in place of Consul and of other clouds' metadata.
	nowhere *httptest.Server
	// holds is the directory of the files that Hold writes.
	holds string

	mu      sync.Mutex
	clients map[string]*client
}

// StartNomad returns a cluster that has ACLs on, a leader and no clients.
func StartNomad(t testing.TB) *Nomad {
	t.Helper()
	return startNomad(t, true, longGrace)
}

// StartNomadWithoutACLs is StartNomad with Nomad's defaults: ACLs are off, and
// a silent client is soon down.
func StartNomadWithoutACLs(t testing.TB) *Nomad {
	t.Helper()
	return startNomad(t, false, "10s")
}

func startNomad(t testing.TB, acls bool, heartbeatGrace string) *Nomad {
	t.Helper()
	n := &Nomad{t: t, acls: acls, program: findProgram(t, "nomad", "nomad=1.6.3"), AdminToken: uuid.NewString(), clients: map[string]*client{}}
	version, err := exec.Command(n.program, "version").Output()
	require.NoError(t, err)
	_, err = fmt.Sscanf(string(version), "Nomad v1.%d", &n.Minor)
	require.NoError(t, err, "%s", version)
	t.Logf("Nomad 1.%d", n.Minor)
	n.holds = t.TempDir()
	n.nowhere = httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(n.nowhere.Close)

	server, ports, err := n.startAgent(fmt.Sprintf(serverHCL, heartbeatGrace))
	require.NoError(t, err)
	t.Cleanup(func() {
		n.stopClients()
		if t.Failed() {
			t.Logf("the Nomad server's last output:\n%s", server.tail())
		}
		assert.NoError(t, server.stop())
	})
	n.Address, n.rpcAddress = "http://"+loopback(ports[0]), loopback(ports[1])
	if !acls {
		n.AdminToken = "" // Nomad 1.6 refuses a drain with a token that it does not know.
	}
	n.Admin, err = api.NewClient(&api.Config{Address: n.Address, SecretID: n.AdminToken})
	require.NoError(t, err)

	// Variables are the last thing to work: they wait for the leader's keyring.
	Await(t, "Nomad is up", func() error {
		_, _, _ = n.Admin.ACLTokens().BootstrapOpts(n.AdminToken, nil) // It works at most once; the next call shows whether it has.
		if _, _, err := n.Admin.Variables().Update(&api.Variable{Path: "up", Items: api.VariableItems{"up": "yes"}}, nil); err != nil {
			return err
		}
		_, err := n.Admin.Variables().Delete("up", nil)
		return err
	})
	return n
}

// startAgent also gives the agent's HTTP, RPC and Serf ports.
func (n *Nomad) startAgent(roleHCL string, env ...string) (agent *process, ports []int, err error) {
	agent, err = startProcess("Nomad agent started!", func(dir string) (*exec.Cmd, error) {
		if ports, err = freePorts(3); err != nil {
			return nil, err
		}
		config := fmt.Sprintf(commonHCL, filepath.Join(dir, "data"), ports[0], ports[1], ports[2], n.acls, n.nowhere.Listener.Addr())
		cmd := exec.Command(n.program, "agent", "-config", "agent.hcl")
		cmd.Env = env
		return cmd, os.WriteFile(filepath.Join(dir, "agent.hcl"), []byte(config+roleHCL), 0o600)
	})
	return agent, ports, err
}

// Token returns a token that holds one policy, with these rules.
func (n *Nomad) Token(t testing.TB, rules string) string {
	t.Helper()
	policy := &api.ACLPolicy{Name: uuid.NewString(), Rules: rules}
	_, err := n.Admin.ACLPolicies().Upsert(policy, nil)
	require.NoError(t, err)
	token, _, err := n.Admin.ACLTokens().Create(&api.ACLToken{Type: "client", Policies: []string{policy.Name}}, nil)
	require.NoError(t, err)
	return token.SecretID
}

// WorkloadToken returns the workload identity of a job that runs, once it has
// attached a policy with these rules to the job, if ACLs are on.
func (n *Nomad) WorkloadToken(t testing.TB, namespace, job, rules string) (token string) {
	t.Helper()
	if n.acls {
		_, err := n.Admin.ACLPolicies().Upsert(&api.ACLPolicy{Name: job, Rules: rules, JobACL: &api.JobACL{Namespace: namespace, JobID: job}}, nil)
		require.NoError(t, err)
	}
	Await(t, job+" has written its identity", func() error {
		written, err := os.ReadFile(n.identityPath(job))
		var whole bool
		if token, whole = strings.CutSuffix(string(written), "\n"); err == nil && !whole {
			return errors.New("it is still writing")
		}
		return err
	})
	return token
}

func (n *Nomad) identityPath(job string) string { return filepath.Join(n.holds, job+".identity") }

// DocumentedPolicy returns the ACL rules that the manual says are enough.
func DocumentedPolicy(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	require.NoError(t, err)
	for ; ; dir = filepath.Dir(dir) {
		rules, err := os.ReadFile(filepath.Join(dir, "examples", "acl", "autoscaler.hcl"))
		if err == nil || dir == filepath.Dir(dir) {
			require.NoError(t, err)
			return string(rules)
		}
	}
}
