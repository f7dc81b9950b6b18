package gce

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
)

func TestErrorsAreReadByTheirGeneralForms(t *testing.T) {
	for _, tc := range []struct {
		class         refusal.Class
		code, message string
	}{
		{refusal.Quota, "QUOTA_EXCEEDED", "words that Google has not used yet"},
		{refusal.Quota, "", "Instance 'rate-limit-x1' creation failed: Quota 'C4_CPUS'  exceeded.  Limit: 0.0 globally."},
		{refusal.Quota, "429", "Resource exhausted: Quota 'CPUS' exceeded. Limit: 8.0 in region us-east1."},
		{refusal.Throttle, "quotaExceeded", "Quota exceeded for quota metric 'Read requests' and limit 'Read requests per minute per region'"},
		{refusal.Throttle, "userRateLimitExceeded", ""},
		{refusal.Throttle, "", "googleapi: Error 403: Slow down, rateLimitExceeded"},
		{refusal.Capacity, "REGION_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS", ""},
		{refusal.Capacity, "POOL_CAPACITY_INSUFFICIENT", ""},
		{refusal.Capacity, "", "ZONE_RESOURCE_POOL_EXHAUSTED: new words"},
		{refusal.Capacity, "CONDITION_NOT_MET", "Specified reservation 'r' does not have available resources for the request."},
		{refusal.Config, "CONDITION_NOT_MET", "Specified reservations [r] do not exist."},
		{refusal.Config, "CONDITION_NOT_MET", "No available resources in specified reservations r."},
		{refusal.Transient, "CONDITION_NOT_MET", "Cannot insert instance to a reservation with status: CREATING, as it requires reservation to be in READY state."},
		{refusal.Config, "LIMIT_EXCEEDED", "Exceeded limit 'MAX_INSTANCES_IN_INSTANCE_GROUP' on resource 'g'. Limit: 1000"},
		{refusal.Transient, "resourceNotReady", ""},
		{refusal.Permission, "PERMISSIONS_ERROR", "Required 'compute.subnetworks.use' permission for 's'"},
		{refusal.Unknown, "UNSUPPORTED_OPERATION", "Instance 'quota-stockout' creation failed: preempted"},
		{refusal.Unknown, "", "Instance 'QUOTA_TEST' creation failed"},
	} {
		assert.Equal(t, tc.class, explain(tc.code, tc.message).Class, "%s %s", tc.code, tc.message)
	}
}

func TestScopes(t *testing.T) {
	known := refusal.Offering{
		Pool: "p", Account: "gce:acme", Region: "r1", Zone: "r1-a", Subnet: "s", MachineType: "c4-standard-8", Market: refusal.Spot,
		Quotas: ProcessorQuotas("c4-standard-8", nil, refusal.Spot),
	}
	bare := refusal.Offering{Pool: "p", Account: "gce:acme", Region: "r1", Zone: "r1-a"}
	for _, tc := range []struct {
		code, message string
		offering      refusal.Offering
		want          string
	}{
		{"QUOTA_EXCEEDED", "Quota 'CPUS_PER_VM_FAMILY' exceeded.  Limit: 0.0 in region r1.", known, "quota=CPUS_PER_VM_FAMILY:C4 region=r1 account=gce:acme"},
		{"QUOTA_EXCEEDED", "Quota 'CPUS_ALL_REGIONS' exceeded.  Limit: 0.0 globally.", known, "quota=CPUS_ALL_REGIONS account=gce:acme"},
		{"QUOTA_EXCEEDED", "Quota 'C4_CPUS' exceeded.  Limit: 5.0 in zone r1-a.", known, "quota=C4_CPUS zone=r1-a region=r1 account=gce:acme"},
		{"QUOTA_EXCEEDED", "Quota 'C4_CPUS' exceeded.  Limit: 5.0 in region r1.", bare, "quota=C4_CPUS pool=p"},
		{"ZONE_RESOURCE_POOL_EXHAUSTED", "", known, "type=c4-standard-8 market=spot zone=r1-a account=gce:acme"},
		{"ZONE_RESOURCE_POOL_EXHAUSTED", "", bare, "zone=r1-a pool=p"},
		{"IP_SPACE_EXHAUSTED", "", known, "subnet=s region=r1 account=gce:acme"},
	} {
		scope := Refuse(tc.code, tc.message, tc.offering).Scope
		assert.Equal(t, tc.want, scope.String())
		assert.True(t, scope.Covers(tc.offering), tc.want)
	}
}

func TestAZoneWinsExceptOverAPoolLinesRegion(t *testing.T) {
	type keys = map[string]string
	id := func(line, block, agent keys) (string, error) {
		return Driver.PoolID(provider.PoolConfig{Settings: settings.New(line, block, agent, keys{"project": "acme", "mig_name": "g"})})
	}
	for want, layers := range map[string][3]keys{
		"acme/us-east1-b/g": {nil, {"region": "us-west1"}, {"zone": "US-East1-B"}},
		"acme/us-west1/g":   {nil, {"region": "us-west1", "zone": ""}, {"zone": "us-east1-b"}},
		"acme/us-west2/g":   {{"region": "us-west2"}, {"zone": "us-east1-b"}, nil},
	} {
		got, err := id(layers[0], layers[1], layers[2])
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	_, err := id(nil, keys{"zone": "us-east1"}, nil)
	assert.ErrorContains(t, err, `zone = "us-east1": expected a zone`)
}

func FuzzRefuse(f *testing.F) {
	f.Add("QUOTA_EXCEEDED", "Quota 'CPUS' exceeded.  Limit: 24.0 in zone r1-a.")
	f.Add("", "does not have enough resources")
	offering := refusal.Offering{Pool: "p", Account: "a", Region: "r1", Zone: "r1-a", MachineType: "e2-small", Quotas: []string{"CPUS"}}
	f.Fuzz(func(t *testing.T, code, message string) {
		r := Refuse(code, message, offering)
		require.True(t, r.Scope.Covers(offering), "a hold must cover what was refused")
		require.Equal(t, r.Class, explain(code, message).Class)
	})
}
