// Package awstest connects the AWS drivers to a fake cloud, for their tests.
package awstest

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
)

// The region that Env configures, and its zones.
const (
	Region = "us-east-1"
	ZoneA  = "us-east-1a"
	ZoneB  = "us-east-1b"
	// Account is the fake's, as offerings name it.
	Account = "aws:" + fakeaws.Account
)

// Isolate hides the developer's AWS settings and the metadata service from the
// SDK. It belongs in TestMain.
func Isolate() {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "AWS_") {
			must(os.Unsetenv(name))
		}
	}
	must(os.Setenv("AWS_EC2_METADATA_DISABLED", "true"))
	must(os.Setenv("AWS_ENDPOINT_URL", "http://127.0.0.1"))
	must(os.Setenv("AWS_CONFIG_FILE", os.DevNull))
	must(os.Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull))
}

func must(err error) {
	if err != nil {
		panic(fmt.Sprintf("cannot isolate the test: %v", err))
	}
}

// Env has static keys, and sends every call to the transport.
func Env(transport http.RoundTripper, overrides map[string]string) provider.Env {
	return provider.Env{
		Settings: settings.New(overrides, map[string]string{
			"aws_region": Region, "aws_access_key_id": "key", "aws_secret_access_key": "secret",
		}),
		Wrap: func(http.RoundTripper) http.RoundTripper { return transport },
	}
}

// Pool starts a driver afresh, as a restart does, and opens one pool.
func Pool(t *testing.T, driver provider.Driver, world *cloudtest.World, keys map[string]string) provider.Pool {
	t.Helper()
	cloud, err := driver.Connect(Env(world, nil))
	require.NoError(t, err)
	pool, err := cloud.Pool(provider.PoolConfig{Group: "batch", Name: "default", Settings: settings.New(keys)})
	require.NoError(t, err)
	return pool
}

// Notifier starts a driver afresh, with an interruption_queue.
func Notifier(t *testing.T, driver provider.Driver, transport http.RoundTripper, queueURL string) provider.Notifier {
	t.Helper()
	cloud, err := driver.Connect(Env(transport, map[string]string{"interruption_queue": queueURL}))
	require.NoError(t, err)
	notifier, ok := cloud.(provider.Notifier)
	require.True(t, ok)
	return notifier
}

// Outdated gives each member's Outdated, in order.
func Outdated(seen provider.Observation) (reasons []string) {
	for _, m := range seen.Members {
		reasons = append(reasons, m.Outdated)
	}
	return reasons
}

// Observe reads a pool, and fails the test if it cannot.
func Observe(t *testing.T, pool provider.Pool, query provider.Query) provider.Observation {
	t.Helper()
	seen, err := pool.Observe(t.Context(), query)
	require.NoError(t, err)
	return seen
}

// Removal gives a removal with a new token.
func Removal(size int, members ...provider.Member) provider.Removal {
	return provider.Removal{Token: uuid.NewString(), Size: size, Members: members}
}

// Drain ends the work on the members, so that the fake lets them go.
func Drain(world *cloudtest.World, members ...provider.Member) {
	for _, node := range fakenomad.In(world).Nodes() {
		for _, m := range members {
			if node.MachineID == m.MachineID {
				fakenomad.In(world).SetEligible(node.ID, false)
				fakenomad.In(world).FinishWork(node.ID)
			}
		}
	}
}

// Check gives a pool's fatal findings and its others, each as one text.
func Check(t *testing.T, pool provider.Pool) (fatal, other string) {
	t.Helper()
	checker, ok := pool.(provider.Checker)
	require.True(t, ok)
	for _, finding := range checker.Check(t.Context()) {
		if finding.Fatal {
			fatal += finding.Message + "\n"
		} else {
			other += finding.Message + "\n"
		}
	}
	return fatal, other
}

// Example reads a file under examples, from a package four folders deep, and
// replaces names in it as an operator would: old, new, old, new and so on.
func Example(t *testing.T, path string, names ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", "..", "..", "..", "examples", path))
	require.NoError(t, err)
	return strings.NewReplacer(names...).Replace(string(text))
}

// PutToWork undoes Drain.
func PutToWork(world *cloudtest.World, m provider.Member) {
	for _, node := range fakenomad.In(world).Nodes() {
		if node.MachineID == m.MachineID {
			fakenomad.In(world).SetEligible(node.ID, true)
			fakenomad.In(world).Place(node.ID, cloudtest.Alloc{})
		}
	}
}

// LastLook is a Removal.LastLook that keeps the members whose nodes are ineligible.
func LastLook(world *cloudtest.World) func(context.Context, []provider.Member) ([]provider.Member, error) {
	return func(_ context.Context, members []provider.Member) ([]provider.Member, error) {
		nodes := fakenomad.In(world).Nodes()
		return slices.DeleteFunc(slices.Clone(members), func(m provider.Member) bool {
			return slices.ContainsFunc(nodes, func(n fakenomad.Node) bool { return n.MachineID == m.MachineID && n.Eligible })
		}), nil
	}
}
