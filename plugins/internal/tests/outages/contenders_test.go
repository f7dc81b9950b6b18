//go:build bench

package outages

import (
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/asg"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/fleet"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/gce/mig"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/target"
)

// contender scales the cluster from when it starts until the trial's context ends.
type contender struct {
	// key selects it on the command line, and name heads its column.
	key, name string
	kind      kind
	platform  platform
	start     func(*trial)
}

type kind int

const (
	rules kind = iota
	ours
	stock
)

var (
	floor             = contender{"floor", "Floor", rules, instantFleets, startFloor}
	karpenter         = contender{"model-karpenter", "Karpenter model", rules, instantFleets, startKarpenter}
	clusterAutoscaler = contender{"model-ca", "Cluster Autoscaler model", rules, instantFleets, startClusterAutoscaler}
	cloudRetry        = contender{"model-retry", "Cloud's own retry model", rules, instantFleets, startCloudRetry}

	ourFleet = contender{"ours-fleet", "Our aws-ec2-fleet", ours, instantFleets, func(t *trial) { startOurs(t, fleet.Driver, fleetKeys(t), 0) }}
	ourASG   = contender{"ours-asg", "Our aws-asg", ours, scalingGroups, func(t *trial) { startOurs(t, asg.Driver, groupKeys(t, "aws_asg_name"), 0) }}
	ourMIG   = contender{"ours-mig", "Our gce-mig", ours, instanceGroups, func(t *trial) { startOurs(t, mig.Driver, migKeys(groupKeys(t, "mig_name")), 0) }}
	cooling  = contender{"ours-cooldown", "With a 5 min cooldown", ours, instantFleets, func(t *trial) {
		startOurs(t, fleet.Driver, fleetKeys(t), 5*time.Minute)
	}}

	stockASG = contender{"stock-asg", "Stock aws-asg", stock, scalingGroups, startStockASG}
	stockMIG = contender{"stock-mig", "Stock gce-mig", stock, instanceGroups, startStockMIG}

	models     = []contender{karpenter, clusterAutoscaler, cloudRetry}
	contenders = []contender{floor, ourFleet, karpenter, clusterAutoscaler, cloudRetry, ourASG, stockASG, ourMIG, stockMIG, cooling}
)

// plays reports whether the scenario can be played on the contender, and says something of it.
func (c contender) plays(s scenario) bool {
	switch {
	case c.key == cooling.key:
		return s.risesAgain
	case s.queue:
		return c.kind != rules // They are told the demand, which is what an APM is there to find.
	default:
		return !s.fleetsOnly || c.platform == instantFleets
	}
}

type keys = map[string]string

func fleetKeys(t *trial) keys {
	var subnets []string
	for _, zone := range zones {
		subnets = append(subnets, subnet(zone))
	}
	target := keys{"launch_template_name": class, "instance_types": strings.Join(types, ","), "subnet_ids": strings.Join(subnets, ",")}
	for i, market := range t.markets {
		target["pool_"+string(market)] = fmt.Sprintf("priority=%d capacity_type=%s", i+1, market)
	}
	return target
}

// groupKeys names the cloud's group of each market under the given key.
func groupKeys(t *trial, key string) keys {
	target := keys{}
	for i, market := range t.markets {
		target["pool_"+string(market)] = fmt.Sprintf("priority=%d %s=%s", i+1, key, market)
	}
	return target
}

func migKeys(target keys) keys {
	target["project"], target["region"] = project, gceRegion
	return target
}

// startOurs runs the real target and strategy with their defaults, and for a queue the real APM.
func startOurs(t *trial, driver provider.Driver, block keys, cooldown time.Duration) {
	agent := virtual.Start(t, t.world, t.seed, nil)
	config := virtual.Credentials(driver.Name)
	maps.Copy(config, agent.Block())
	if t.cloud.platform() != instanceGroups {
		driver = parsingOnce(driver)
		if t.interruptionQueue {
			config["interruption_queue"] = fakeaws.In(t.world).AddQueue(region, class).URL()
		}
	}
	log := hclog.NewInterceptLogger(&hclog.LoggerOptions{Level: hclog.Off})
	log.RegisterSink(agent.Log)
	if *showLog {
		t.Cleanup(func() { fmt.Println(strings.Join(agent.Log.Lines(), "\n")) })
	}
	plugin := target.New(driver, log, target.WithTransport(t.world), target.WithSeed(t.seed))
	require.NoError(t, plugin.SetConfig(config))
	t.Cleanup(plugin.Close)

	check := virtual.Check{Strategy: "capacity-aware", Config: keys{"capacity_group": class, "mode": "pass-through"}}
	if t.queue {
		check.Query = "group=" + class
	} else {
		check.Metric = func() float64 { return float64(t.wanted()) }
	}
	block["capacity_group"] = class
	t.run(agent, virtual.Policy{Plugin: plugin, Target: block, Cooldown: cooldown, Checks: []virtual.Check{check}})
}

func (t *trial) run(agent *virtual.Agent, policy virtual.Policy) {
	policy.Interval, policy.Target["node_class"] = interval, class
	if t.queue {
		policy.Min, policy.Max = queueMin, queueMax
	}
	running := agent.Run(policy)
	t.Cleanup(func() {
		running.Stop()
		require.NoError(t, running.Err())
	})
}
