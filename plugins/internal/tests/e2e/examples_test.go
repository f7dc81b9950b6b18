package e2e

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/hcl/v2/hclsimple"
	"github.com/hashicorp/nomad-autoscaler/sdk"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/rig"
)

const examplesDir = "../../../../examples"

var (
	ourDrivers = regexp.MustCompile(`driver = "(gce-mig|aws-asg|aws-ec2-fleet|capacity-aware|nomad-demand)"`)
	// idle nodes carry only the load that a test places, so growth lowers the utilisation.
	idle = cloudtest.NodeConfig{Class: class, Idle: true}
)

// example is a setup for the files of one directory.
type example struct {
	*setup
	dir string
}

// exampleStories build what each example names, and see it do what it says.
// Four full nodes are 70% allocated when they are six.
var exampleStories = map[string]func(example){
	"gce-drop-in": func(e example) {
		e.addMIG(fakegce.MIGConfig{Name: "batch", Size: 4, Node: idle})
		e.fill(class).run().settles(6)
	},
	"gce-capacity-aware": func(e example) {
		e.addMIG(fakegce.MIGConfig{Name: "batch", Size: 4, Node: idle})
		e.quota(5)
		e.fill(class).run().awaitLog("holding back a raise to 6: quota")
		e.settles(5)
	},
	"gce-mig-per-zone": func(e example) {
		for name, zone := range map[string]string{"batch-b": zoneB, "batch-c": zoneC, "batch-d": zoneD} {
			e.addMIG(fakegce.MIGConfig{Name: name, Zone: zone, Size: 3, Node: idle})
		}
		e.gce.SetStock(zoneC, machineType, false, 0)
		e.fill(class).run().settles(13)
		assert.Equal(e, []int{5, 3, 5}, e.perZone(gceZones...))
	},
	"gce-spot-fallback": func(e example) {
		for name, zone := range map[string]string{"batch-spot-b": zoneB, "batch-spot-c": zoneC} {
			e.addMIG(fakegce.MIGConfig{Name: name, Zone: zone, Size: 2, Node: idle, Template: spotVM})
			e.gce.SetStock(zone, machineType, true, 0)
		}
		standard := e.addMIG(fakegce.MIGConfig{Name: "batch-standard", Node: idle})
		e.fill(class).run().settles(6)
		assert.Equal(e, 2, standard.Running())
	},
	"aws-asg": func(e example) {
		e.aws.AllowOnly(fakeaws.StockASGActions()...)
		e.aws.AddASG(fakeaws.ASGConfig{Name: "batch", Zones: awsZones[:1], Desired: 4, Node: idle})
		e.fill(class).run().settles(6)
	},
	"ec2-spot-fallback": func(e example) {
		e.addLaunchTemplate(idle)
		e.aws.SetStock(fakeaws.EC2Offering{Market: fakeaws.Spot}, 1)
		// This is the query's answer for a class with no node; min is 2.
		e.run().answer("cpu", 1)
		e.settles(2)
		assert.Equal(e, 1, e.spot())
	},
	"ec2-maintain-fleet": func(e example) {
		e.aws.AddFleet(fakeaws.FleetConfig{
			ID: "fleet-73fbd2ce-aa30-494c-8788-1cee4a2b3c4d", Target: 4, Node: idle,
			Overrides: []fakeaws.FleetOverride{{Type: "m5.large", Zone: awsZones[0]}},
		})
		e.fill(class).run().settles(6)
	},
	"cross-cloud-chain": func(e example) {
		mig := e.addMIG(fakegce.MIGConfig{Name: "batch", Size: 4, Node: idle})
		e.addLaunchTemplate(idle)
		e.aws.SetStock(fakeaws.EC2Offering{}, 1)
		e.fill(class).run().settles(6)
		assert.Equal(e, []int{1, 5}, []int{e.spot(), mig.Running()})
	},
	"from-zero": func(e example) {
		e.addMIG(fakegce.MIGConfig{Name: "batch", Node: idle})
		e.run().settles(0)
		fakenomad.In(e.world).Submit(fakenomad.Job{ID: "render", Count: 16})
		e.settles(4)
		assert.Equal(e, 16, fakenomad.In(e.world).JobStatus("render").Running)
	},
	"spot-on-demand-gpu": func(e example) {
		group := func(name string, gpus int, template fakegce.InstanceTemplate) *fakegce.MIG {
			node := cloudtest.NodeConfig{Class: name, Idle: true, CPU: 10_000, MemoryMB: 16 << 10, GPUs: gpus}
			return e.addMIG(fakegce.MIGConfig{Name: name, Template: template, Node: node})
		}
		spot, onDemand, gpu := group("spot", 0, spotVM), group("on-demand", 0, fakegce.InstanceTemplate{}), group("gpu", 1, fakegce.InstanceTemplate{})
		e.gce.SetStock(zoneB, machineType, true, 1)
		e.run().awaitMore(6, rig.Evaluated)

		nomad := fakenomad.In(e.world)
		for _, job := range []fakenomad.Job{{ID: "render", Count: 6, CPU: 5000}, {ID: "train", GPUs: 1}} {
			nomad.Submit(job)
			e.until(job.ID+" runs", func() bool { return nomad.JobStatus(job.ID).Running == max(1, job.Count) })
		}
		e.keeps("each group has its share", func() bool { return spot.Running() == 1 && onDemand.Running() == 2 && gpu.Running() == 1 })
	},
	"quota-priority": func(e example) {
		group := func(name, machineType string, size int) *fakegce.MIG {
			return e.addMIG(fakegce.MIGConfig{
				Name: name, Size: size, Template: fakegce.InstanceTemplate{MachineType: machineType},
				Node: cloudtest.NodeConfig{Class: name, Idle: true},
			})
		}
		large, small := group("training", "n2d-standard-32", 1), group(class, "n2d-standard-2", 1)
		// This leaves room for small machines, but not for a large one.
		e.gce.SetQuota(gceRegion, "N2D_CPUS", 50)
		e.fill("training").run().awaitLog("capacity refused", "group=training")
		e.awaitMore(2, rig.Evaluated, `"mig_name":"training"`)
		e.fill(class).awaitLog("heeding another group's refusal", "group=batch")
		e.keeps("the small machine waits", func() bool { return small.TargetSize() == 1 })

		e.gce.SetQuota(gceRegion, "N2D_CPUS", 100)
		e.until("both groups have grown", func() bool { return large.Running() == 2 && small.Running() == 2 })
		assert.Equal(e, "training", e.world.Machines()[2].Group, "the first to grow")
	},
}

func TestEveryExampleScales(t *testing.T) {
	t.Parallel()
	agents, err := filepath.Glob(filepath.Join(examplesDir, "*", "agent.hcl"))
	require.NoError(t, err)
	var names []string
	for _, path := range agents {
		names = append(names, filepath.Base(filepath.Dir(path)))
	}
	require.ElementsMatch(t, names, slices.Collect(maps.Keys(exampleStories)))

	for name, story := range exampleStories {
		t.Run(name, func(t *testing.T) {
			e := example{newSetup(t), filepath.Join(examplesDir, name)}
			story(e)
			assert.Empty(t, e.agent.Log.Entries("ignoring a key"))
		})
	}
}

// fill allocates all the CPU of a class's nodes.
func (e example) fill(nodeClass string) example {
	for _, node := range fakenomad.In(e.world).Nodes() {
		if node.Class == nodeClass {
			fakenomad.In(e.world).Place(node.ID, cloudtest.Alloc{CPU: 4000})
		}
	}
	return e
}

// run starts the agent on the example's files as they are.
func (e example) run() example {
	e.Helper()
	agentHCL, err := os.ReadFile(filepath.Join(e.dir, "agent.hcl"))
	require.NoError(e, err)
	opts := rig.Options{AgentHCL: string(agentHCL), Policies: e.policies(), DefaultInterval: time.Second}
	for _, match := range ourDrivers.FindAllStringSubmatch(opts.AgentHCL, -1) {
		opts.Plugins = append(opts.Plugins, match[1])
	}
	if runtime.GOOS != "linux" && slices.Contains(opts.Plugins, "gce-mig") {
		e.Skip("without gce_endpoint, the fake Compute can be reached only on Linux")
	}
	e.start(opts)
	return e
}

func (e example) policies() map[string]string {
	paths, err := filepath.Glob(filepath.Join(e.dir, "policies", "*.hcl"))
	require.NoError(e, err)
	policies := map[string]string{}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		require.NoError(e, err)
		policies[strings.TrimSuffix(filepath.Base(path), ".hcl")] = string(text)
	}
	return policies
}

// answer gives a value to the Prometheus query of a check of the batch policy.
func (e example) answer(check string, value float64) {
	e.Helper()
	var file sdk.FileDecodeScalingPolicies
	require.NoError(e, hclsimple.DecodeFile(filepath.Join(e.dir, "policies", "batch.hcl"), nil, &file))
	checks := file.ScalingPolicies[0].Doc.Checks
	i := slices.IndexFunc(checks, func(c *sdk.FileDecodePolicyCheckDoc) bool { return c.Name == check })
	require.GreaterOrEqual(e, i, 0, "no check is named %s", check)
	e.agent.Prometheus.Set(checks[i].Query, value)
}
