package fleet

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/awstest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

const exampleFleet = "fleet-73fbd2ce-aa30-494c-8788-1cee4a2b3c4d"

func (f *fixture) useExampleRole() {
	f.AttachPolicy(awstest.Example(f.t, "iam/aws-ec2-fleet-instant.json", "subnet-0a", "subnet-a", "subnet-0b", "subnet-b"))
}

func TestTheExampleRoleLaunchesOnlyItsOwnRecipe(t *testing.T) {
	withEC2(t, func(t *testing.T, f *fixture) {
		f.useExampleRole()
		f.AddSubnet("subnet-production", awstest.ZoneA)
		f.AddLaunchTemplate(fakeaws.LaunchTemplate{Region: awstest.Region, Name: "production"})
		for _, line := range []keys{{keySubnetIDs: "subnet-production"}, {keyTemplateName: "production"}} {
			f.restart(line)
			_, refused := f.launch(f.inZoneA(1))
			assert.True(t, refused.Has(refusal.Permission), line)
		}
		f.restart(nil)
		f.pool.(*instantPool).Group = "production"
		_, refused := f.launch(f.inZoneA(1))
		assert.True(t, refused.Has(refusal.Permission))
	})
}

func TestTheExampleRoleCannotEndAnotherClustersInstancesOfTheSameTags(t *testing.T) {
	withEC2(t, func(t *testing.T, f *fixture) {
		f.useExampleRole()
		f.AddInstances(1, fakeaws.EC2Instance{Subnet: "subnet-a", Tags: keys{tagGroup: "batch", tagPool: "default"}}, cloudtest.NodeConfig{})
		err := f.pool.Terminate(t.Context(), awstest.Removal(0, f.observe().Members...))
		assert.True(t, refusal.From(err).Has(refusal.Permission))
	})
}

func TestTheExampleRoleResizesTheExampleFleetAndNoOther(t *testing.T) {
	require.Contains(t, awstest.Example(t, "ec2-maintain-fleet/policies/batch.hcl"), exampleFleet)
	withEC2(t, func(t *testing.T, f *fixture) {
		f.AttachPolicy(awstest.Example(t, "iam/aws-ec2-fleet-maintain.json"))
		for id, allowed := range map[string]bool{exampleFleet: true, "fleet-production": false} {
			f.maintain(fakeaws.FleetConfig{ID: id})
			f.observe()
			_, err := f.pool.Request(t.Context(), provider.Request{Size: 1})
			assert.Equal(t, allowed, err == nil, id)
		}
	})
}
