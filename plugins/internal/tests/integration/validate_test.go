//go:build integration && linux

package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/bundle"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/validate"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/testbed"
)

const validatedAgent = `
nomad {
  address = %q
  token   = %q
}
high_availability { enabled = true }
apm "nomad-demand" {
  driver = "nomad-demand"
  config = { ledger = "nomad" }
}
target "gce-mig" {
  driver = "gce-mig"
  config = { ledger = "nomad", project = "acme", zone = "europe-west1-b" }
}`

const validatedPolicy = `
scaling "batch" {
  enabled = true
  max     = 9
  policy {
    cooldown = "10s"
    check "work" {
      source = "nomad-demand"
      query  = "group=batch"
      strategy "pass-through" {}
    }
    target "gce-mig" {
      capacity_group = "batch"
      node_class     = "batch"
      mig_name       = "batch"
      node_selector_strategy = "empty"
    }
  }
}`

const validatedRules = `
node { policy = "write" }
namespace "*" { capabilities = ["read-job", "list-jobs"] }
namespace "default" {
  capabilities = ["list-jobs", "read-job"]
  variables {
    path "nomad-autoscaler-capacity/*" { capabilities = ["destroy", "write", "read"] }
    path "nomad-autoscaler/lock" { capabilities = ["write"] }
  }
}`

// tokenFindings runs validate -live as a binary that has no cloud.
func tokenFindings(t *testing.T, nomad *testbed.Nomad, token string) (found string) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "agent.hcl"), fmt.Appendf(nil, validatedAgent, nomad.Address, token), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "policy.hcl"), []byte(validatedPolicy), 0o600))
	for _, f := range validate.Run(t.Context(), []string{dir}, bundle.Strategy().Plugins, true).Findings {
		if !strings.HasPrefix(f.Message, "the cloud:") {
			found += fmt.Sprintf("%s: %s\n", f.Severity, f.Message)
		}
	}
	return found
}

func TestIntegrationValidateToken(t *testing.T) {
	nomad := testbed.StartNomad(t)
	nomad.StartClient(cloudtest.Machine{ID: "42", Name: "worker", Zone: "europe-west1-b", Type: "e2-small"}, "batch")
	nomad.Run(t, testbed.Job{Name: "agent", Count: 1, CPU: 100})
	nomad.AwaitRunning(t, "agent", 1)
	_, _, err := nomad.Admin.Variables().Create(&api.Variable{Path: "nomad-autoscaler/lock", Items: api.VariableItems{"holder": "a"}}, nil)
	require.NoError(t, err)
	variables, _, err := nomad.Admin.Variables().List(nil)
	require.NoError(t, err)

	assert.Empty(t, tokenFindings(t, nomad, nomad.AdminToken))
	assert.Empty(t, tokenFindings(t, nomad, nomad.Token(t, validatedRules)))
	for _, madeUp := range []string{uuid.NewString(), "made-up", "a.b.c"} {
		assert.Regexp(t, `^error: Nomad does not know the token.*\n$`, tokenFindings(t, nomad, madeUp), madeUp)
	}
	assert.Contains(t, tokenFindings(t, nomad, ""), `error: no Nomad token is set, and the anonymous one lacks node "read"`)
	for _, test := range []struct{ old, replacement, lacks string }{
		{`policy = "write"`, `policy = "read"`, `node "write"`},
		{`["list-jobs", "read-job"]`, `["list-jobs"]`, `read-job in namespace "default"`},
		{`["read-job", "list-jobs"]`, `["read-job"]`, `list-jobs in namespace "\*"`},
		{`"write", "read"]`, `"write"]`, `"read" on the variables`},
		{`"destroy", "write"`, `"destroy"`, `"write" on the variables`},
		{`"destroy", `, ``, `"destroy" on the variables`},
		{`autoscaler/lock`, `other`, `"write" on the variable nomad-autoscaler/lock`},
	} {
		rules := strings.Replace(validatedRules, test.old, test.replacement, 1)
		assert.Regexp(t, `^error: the Nomad token lacks `+test.lacks+`.*\n$`, tokenFindings(t, nomad, nomad.Token(t, rules)))
	}

	identity := nomad.WorkloadToken(t, "default", "agent", validatedRules)
	if found := tokenFindings(t, nomad, identity); nomad.Minor >= 11 {
		assert.Empty(t, found)
	} else {
		assert.Regexp(t, `^could not check: whether a policy denies.*\nerror: Nomad 1.6.3 fails every drain that comes with a workload identity.*\n$`, found)
	}
	assert.Contains(t, tokenFindings(t, nomad, identity[:len(identity)-8]+"AAAAAAAA"), "error: Nomad does not know the token")
	assert.Contains(t, tokenFindings(t, nomad, nomad.WorkloadToken(t, "default", "agent", `node { policy = "read" }`)), `error: the Nomad token lacks node "write"`)

	after, _, err := nomad.Admin.Variables().List(nil)
	require.NoError(t, err)
	assert.Equal(t, variables, after)
	assert.Nil(t, nomad.AwaitNodes(t, 1)[0].LastDrain)

	client, err := api.NewClient(&api.Config{Address: nomad.Address, SecretID: nomad.WorkloadToken(t, "default", "agent", validatedRules)})
	require.NoError(t, err)
	_, err = client.Nodes().UpdateDrain(nomad.AwaitNodes(t, 1)[0].ID, &api.DrainSpec{}, false, nil)
	assert.Equal(t, nomad.Minor >= 11, err == nil, "a real drain goes as validate has said: %v", err)
}

func TestIntegrationValidateWithoutACLs(t *testing.T) {
	nomad := testbed.StartNomadWithoutACLs(t)
	assert.Empty(t, tokenFindings(t, nomad, ""))
	if found := tokenFindings(t, nomad, uuid.NewString()); nomad.Minor >= 11 {
		assert.Empty(t, found)
	} else {
		assert.Regexp(t, `^error: .* a token while ACLs are off.*\n$`, found)
	}
}
