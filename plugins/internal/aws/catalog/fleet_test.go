package catalog

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
)

func noRegion() string { return "" }

type keys = map[string]string

func inherited() keys {
	return keys{keyTemplateName: "workers", keyInstanceTypes: "m5.large, c5.xlarge", keySubnetIDs: "subnet-a,subnet-b"}
}

func poolLine(line keys) provider.PoolConfig {
	return provider.PoolConfig{Group: "batch", Name: "default", Settings: settings.New(line, inherited())}
}

func numbered(format string, n int) string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(items, ",")
}

func TestFleetDefaults(t *testing.T) {
	cfg, err := ParseFleet(poolLine(keys{keyCapacityType: "SPOT", keyTemplateID: "lt-1"}), noRegion)
	require.NoError(t, err)
	assert.Equal(t, "aws/us-east-1/instant/batch/default", cfg.ID)
	assert.Equal(t, Recipe{
		Group: "batch", Name: "default", TemplateID: "lt-1", TemplateVersion: "$Default",
		InstanceTypes: []string{"m5.large", "c5.xlarge"}, Subnets: []string{"subnet-a", "subnet-b"},
		Market: "spot", Strategy: "price-capacity-optimized",
	}, cfg.Recipe)
}

func TestFleetIDOverridesAnInheritedRecipe(t *testing.T) {
	pool := poolLine(keys{keyFleetID: "fleet-1", "aws_role_arn": "arn:aws:iam::42:role/r"})
	pool.Group = ""
	id, err := FleetDriver(noRegion).PoolID(pool)
	require.NoError(t, err)
	assert.Equal(t, "aws:42/us-east-1/fleet-1", id)
}

func TestFleetMistakes(t *testing.T) {
	for want, line := range map[string]keys{
		"launch_template_id is not set":     {keyTemplateName: ""},
		"beside launch_template_id":         {keyTemplateID: "lt-1", keyTemplateName: "workers"},
		`starts with "lt-"`:                 {keyTemplateID: "workers"},
		`launch_template_version = "newer"`: {keyTemplateVersion: "newer"},
		"instance_types is not set":         {keyInstanceTypes: ""},
		`without "m5large"`:                 {keyInstanceTypes: "c5.large,m5large"},
		`without "vpc-1"`:                   {keySubnetIDs: "vpc-1"},
		"one of on-demand, spot":            {keyCapacityType: "reserved"},
		"one of lowest-price, prioritized":  {keyStrategy: "diversified"},
		`starts with "fleet-"`:              {keyFleetID: "sfr-1"},
		"no value beside fleet_id":          {keyFleetID: "fleet-1", keyCapacityType: "spot"},
		"at most 300 items, not 301":        {keyInstanceTypes: numbered("m%d.large", 301)},
		"at most 50 items, not 51":          {keySubnetIDs: numbered("subnet-%d", 51)},
		"at most 3000 combinations":         {keyInstanceTypes: numbered("m%d.large", 300), keySubnetIDs: numbered("subnet-%d", 11)},
	} {
		_, err := FleetDriver(noRegion).PoolID(poolLine(line))
		assert.ErrorContains(t, err, want)
	}
	for _, group := range []string{"", "batch*"} {
		pool := poolLine(nil)
		pool.Group = group
		_, err := FleetDriver(noRegion).PoolID(pool)
		assert.ErrorContains(t, err, "capacity_group")
	}
}
