package fleet

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/awstest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// cannedEC2 answers each action with a fixed body, for listings that the fake
// cloud does not produce.
type cannedEC2 map[string]string

func (c cannedEC2) RoundTrip(r *http.Request) (*http.Response, error) {
	reply := httptest.NewRecorder()
	_, err := reply.WriteString("<Response>" + c[r.FormValue("Action")] + "</Response>")
	return reply.Result(), err
}

func cannedPool(t *testing.T, instances ...string) *instantPool {
	cloud, err := Driver.Connect(awstest.Env(cannedEC2{
		"DescribeSubnets": "<subnetSet><item><subnetId>subnet-a</subnetId><vpcId>vpc-ours</vpcId></item></subnetSet>",
		"DescribeInstances": "<reservationSet><item><instancesSet><item>" + strings.Join(instances, "</item><item>") +
			"</item></instancesSet></item></reservationSet>",
	}, nil))
	require.NoError(t, err)
	pool, err := cloud.Pool(poolLine(keys{keySubnetIDs: "subnet-a"}))
	require.NoError(t, err)
	return pool.(*instantPool)
}

// ourTags spells the keys out, since running instances carry them.
const ourTags = "<tagSet><item><key>nomad-autoscaler-capacity:group</key><value>batch</value></item>" +
	"<item><key>nomad-autoscaler-capacity:pool</key><value>default</value></item></tagSet>"

func TestTagsAloneCountNoInstanceInAnotherVPC(t *testing.T) {
	seen := awstest.Observe(t, cannedPool(t,
		"<instanceId>i-ours</instanceId><launchTime>2026-01-02T03:04:05Z</launchTime><vpcId>vpc-ours</vpcId>"+ourTags,
		"<instanceId>i-staging</instanceId><launchTime>2026-01-02T03:04:05Z</launchTime><vpcId>vpc-staging</vpcId>"+ourTags,
		"<instanceId>i-untagged</instanceId><vpcId>vpc-ours</vpcId>",
		"",
	), provider.Query{})
	require.Len(t, seen.Members, 2)
	assert.True(t, seen.Tagged)
	assert.NotZero(t, seen.Members[0].Created)
	assert.Zero(t, seen.Members[1].Created)
}

func TestInstantReportsADeathAtLaunchOnce(t *testing.T) {
	pool := cannedPool(t, "<instanceId>i-1</instanceId><instanceState><name>terminated</name></instanceState>"+
		"<stateReason><code>Client.VolumeLimitExceeded</code></stateReason>"+ourTags)
	pool.unproven["i-1"] = time.Now()
	assert.True(t, awstest.Observe(t, pool, provider.Query{}).Rejected.Has(refusal.Quota))
	assert.Empty(t, awstest.Observe(t, pool, provider.Query{}).Rejected)
}
