package fleet

import (
	"testing"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/awstest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
)

const (
	keyFleetID       = "fleet_id"
	keyTemplateName  = "launch_template_name"
	keyInstanceTypes = "instance_types"
	keySubnetIDs     = "subnet_ids"
	keyStrategy      = "allocation_strategy"
)

func TestMain(m *testing.M) {
	awstest.Isolate()
	m.Run()
}

type keys = map[string]string

func inherited() keys {
	return keys{keyTemplateName: "workers", keyInstanceTypes: "m5.large, c5.xlarge", keySubnetIDs: "subnet-a,subnet-b"}
}

func poolLine(line keys) provider.PoolConfig {
	return provider.PoolConfig{Group: "batch", Name: "default", Settings: settings.New(line, inherited())}
}
