// Package bundle lists the plugins that ship together, so that each binary can
// validate the blocks and explain the errors of all. It links no cloud's SDK.
package bundle

import (
	"cmp"
	"os"

	"github.com/hashicorp/go-hclog"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/catalog"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/gce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/strategy"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/validate"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

func all() validate.Plugins {
	return validate.Plugins{
		Targets: []provider.Driver{gce.Driver, catalog.FleetDriver(regionFromEnvironment), catalog.ASGDriver(regionFromEnvironment)},
		Others:  []validate.Plugin{capacityAware, nomadDemand},

		CheckTargets: checkQueues,
	}
}

// Target gives the program of one of the targets, which its binary links in full.
func Target(driver provider.Driver) cli.Program { return cli.Target(driver, all()) }

// Strategy gives the program of capacity-aware.
func Strategy() cli.Program {
	return withoutCloud(strategy.Name, func(log hclog.Logger) any { return strategy.New(log, nil) })
}

// withoutCloud gives the program of a plugin among Others.
func withoutCloud(name string, serve func(hclog.Logger) any) cli.Program {
	return cli.Program{Name: name, Serve: serve, Explain: explainAny, Plugins: all()}
}

func regionFromEnvironment() string {
	return cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"))
}
