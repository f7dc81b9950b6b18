package bundle

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/fleet"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/gce/mig"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/awstest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

// answeredBy sends all of a driver's calls to the fake.
func answeredBy(world *cloudtest.World, driver provider.Driver) provider.Driver {
	connect := driver.Connect
	driver.Connect = func(env provider.Env) (provider.Cloud, error) {
		env.Wrap = func(http.RoundTripper) http.RoundTripper { return world }
		return connect(env)
	}
	return driver
}

func serviceAccountKeys(t *testing.T) string {
	t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	account, err := json.Marshal(map[string]string{
		"type": "service_account", "client_email": "autoscaler@example.invalid", "token_uri": "http://127.0.0.1/token",
		"private_key": string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
	})
	require.NoError(t, err)
	return fmt.Sprintf("project = \"acme\"\ngce_endpoint = \"http://127.0.0.1/compute/v1/\"\ncredentials = %q", account)
}

func chainOn(t *testing.T, world *cloudtest.World) setup {
	return chain(t).edit(t, agentFile, "http://127.0.0.1:4646", nomadAt(t, world))
}

func TestLiveGCE(t *testing.T) {
	const (
		otherCloud = `policies/spot.hcl:16: could not check: the cloud: run "aws-ec2-fleet validate -live"`
		poolB      = "policies/standard.hcl:17: %s: acme/europe-west1-b/batch-b: %s"
		poolC      = "policies/standard.hcl:18: %s: acme/europe-west1/batch-c: %s"
	)
	world := cloudtest.New(t, cloudtest.Config{})
	fakegce.In(world)
	driver := answeredBy(world, mig.Driver)
	files := chainOn(t, world).edit(t, agentFile, `project = "acme"`, serviceAccountKeys(t)).edit(t, standardFile, "zone=europe-west1-c", "region=europe-west1")

	fakegce.In(world).AddMIG(fakegce.MIGConfig{Project: "acme", Name: "batch-b", Zone: "europe-west1-b"})
	requireFindings(t, files.validate(t, driver), otherCloud, fmt.Sprintf(poolC, failure, "cannot read the group"))

	fakegce.In(world).AddMIG(fakegce.MIGConfig{Project: "acme", Name: "batch-c", Zones: []string{"europe-west1-c", "europe-west1-d"}})
	fakegce.In(world).SetOffered("europe-west1-b", "n2d-standard-4", false)
	requireFindings(t, files.validate(t, driver), otherCloud,
		fmt.Sprintf(poolB, failure, "n2d-standard-4 is not offered in europe-west1-b"), fmt.Sprintf(poolC, warning, "the group rebalances"))

	world.Inject(cloudtest.Fault{Op: "machineTypes.get", Status: http.StatusForbidden, Code: "forbidden"})
	assert.Contains(t, strings.Join(files.validate(t, driver), "\n"), fmt.Sprintf(poolB, unchecked, "that n2d-standard-4 is offered"))

	fakegce.In(world).AddMIG(fakegce.MIGConfig{Project: "acme", Name: "auto", Zone: "europe-west1-b", Autoscaled: true})
	assert.Regexp(t, `(error|warning): acme/europe-west1-b/auto: .*autoscaler`,
		strings.Join(files.edit(t, standardFile, "batch-b", "auto").validate(t, driver), "\n"))
	assert.Zero(t, world.Count(cloudtest.Match{Service: fakegce.Service, WritesOnly: true}))
}

func TestLiveEC2(t *testing.T) {
	world := cloudtest.New(t, cloudtest.Config{})
	fakeaws.In(world).AddSubnet("subnet-a", awstest.ZoneA)
	fakeaws.In(world).AddLaunchTemplate(fakeaws.LaunchTemplate{Region: awstest.Region, Name: "workers"})
	fakeaws.In(world).SetOffered("c5.xlarge", awstest.ZoneA, false)
	files := chainOn(t, world).edit(t, agentFile, `backoff_max = "2m"`, `aws_access_key_id = "key", aws_secret_access_key = "secret"`)
	requireFindings(t, files.validate(t, answeredBy(world, fleet.Driver)),
		"policies/spot.hcl:16: warning: aws/us-east-1/instant/spot/default: c5.xlarge is not offered in us-east-1a",
		"policies/spot.hcl:16: warning: aws/us-east-1/instant/spot/default: m5.large (2 vCPUs, 8 GiB) and c5.xlarge",
		`policies/standard.hcl:14: could not check: the cloud: run "gce-mig validate -live"`)
	assert.Zero(t, world.Count(cloudtest.Match{Service: fakeaws.ServiceEC2, WritesOnly: true}))
}
