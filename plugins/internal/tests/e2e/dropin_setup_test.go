package e2e

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/rig"
)

// dropInAgent sets retry_attempts because the built-in drivers otherwise wait
// ten seconds each time that they find a change unfinished.
const dropInAgent = `
target %[1]q {
  driver = %[1]q
  config = {
    retry_attempts = "1"
    state_dir      = "{{state_dir}}"
  }
}
`

// groupShape describes a group of either cloud.
type groupShape struct {
	size, zones int
	// rebalances is set if the cloud evens out the zones by itself.
	rebalances bool
}

// cloudGroup is a MIG or an ASG, under the role of the built-in driver.
type cloudGroup struct {
	keys     keys
	size     func() int
	setStock func(int)
	setNode  func(cloudtest.NodeConfig)
}

var addGroup = map[string]func(*setup, groupShape) cloudGroup{
	"aws-asg": func(s *setup, shape groupShape) cloudGroup {
		s.aws.AllowOnly(fakeaws.StockASGActions()...)
		group := s.aws.AddASG(fakeaws.ASGConfig{Name: "workers", Zones: awsZones[:shape.zones], Desired: shape.size, Node: idle})
		if shape.zones > 1 && !shape.rebalances {
			group.Suspend("AZRebalance")
		}
		return cloudGroup{
			keys: keys{"aws_asg_name": "workers"}, size: group.Desired, setNode: group.SetNode,
			setStock: func(n int) { s.aws.SetStock(fakeaws.EC2Offering{}, n) },
		}
	},
	"gce-mig": func(s *setup, shape groupShape) cloudGroup {
		if runtime.GOOS != "linux" {
			s.Skip("the built-in gce-mig can reach the fake Compute only on Linux")
		}
		s.gce.SetBehavior(fakegce.Behavior{StockRole: true})
		config, place := fakegce.MIGConfig{Size: shape.size, Node: idle}, keys{"zone": zoneB}
		if shape.zones > 1 {
			config.Zones, config.NoRedistribution, place = gceZones[:shape.zones], !shape.rebalances, keys{"region": gceRegion}
		}
		group := s.addMIG(config)
		return cloudGroup{
			keys: place.With(keys{"project": "acme", "mig_name": "workers"}), size: group.TargetSize, setNode: group.SetNode,
			setStock: func(n int) { s.gce.SetStock(zoneB, machineType, false, n) },
		}
	},
}

// dropIn is one driver's turn at a story. Nodes have only the work that the
// story places, so what is missing at the end was evicted.
type dropIn struct {
	*setup
	ours             bool
	group            cloudGroup
	placed, cordoned int
}

// outcome is what an operator would compare.
type outcome struct {
	finished                    bool
	machines, cordoned, evicted int
	errors                      []string
}

func (o outcome) String() string {
	return fmt.Sprintf("%d machines, %d evicted, %d distinct errors", o.machines, o.evicted, len(o.errors))
}

// harmLog notes the harm that the built-in driver does, which fails no test of ours.
type harmLog struct{ *testing.T }

func (h harmLog) Errorf(format string, args ...any) { h.Logf(format, args...) }

func (story dropInStory) run(t *testing.T, driver string, ours bool) outcome {
	t.Parallel()
	opts := rig.Options{AgentHCL: fmt.Sprintf(dropInAgent, driver), Metrics: map[string]float64{demandQuery: float64(story.group.size)}}
	var reporter cloudtest.Reporter = harmLog{t}
	if ours {
		opts.Plugins, reporter = []string{driver}, t
	}
	quickToRetry := delays
	quickToRetry.Retry = time.Second
	d := &dropIn{ours: ours, setup: newSetupIn(t, cloudtest.New(reporter, cloudtest.Config{Delays: quickToRetry}))}
	d.group = addGroup[driver](d.setup, story.group)
	opts.Policies = map[string]string{class: policy(driver, d.group.keys.With(story.target)).HCL()}
	d.start(opts)
	story.play(d)

	ledger, err := os.ReadDir(d.agent.StateDir)
	require.NoError(t, err)
	require.Equal(t, ours, len(ledger) > 0, "whether the driver that ran was ours, which keeps a ledger")
	return outcome{finished: true, machines: d.machines(), cordoned: d.cordoned, evicted: d.placed - d.work(), errors: d.errorsLogged()}
}

// place gives each machine, in turn, that many service allocations.
func (d *dropIn) place(machines []cloudtest.Machine, allocations ...int) {
	for i, n := range allocations {
		for range n {
			fakenomad.In(d.world).Place(machines[i].NodeID, cloudtest.Alloc{})
			d.placed++
		}
	}
}

// cordon keeps new work off a machine, as an operator would.
func (d *dropIn) cordon(m cloudtest.Machine) {
	fakenomad.In(d.world).SetEligible(m.NodeID, false)
	d.cordoned++
}

// work counts the allocations on machines that still run.
func (d *dropIn) work() (allocations int) {
	for _, m := range d.world.Machines() {
		node, _ := fakenomad.In(d.world).Node(m.NodeID)
		allocations += node.Work
	}
	return allocations
}

func (d *dropIn) inFullestZone() (fullest []cloudtest.Machine) {
	byZone := map[string][]cloudtest.Machine{}
	for _, m := range d.world.Machines() {
		if byZone[m.Zone] = append(byZone[m.Zone], m); len(byZone[m.Zone]) > len(fullest) {
			fullest = byZone[m.Zone]
		}
	}
	return fullest
}

// errorsLogged leaves out missed deadlines, which a busy test machine causes
// for either driver.
func (d *dropIn) errorsLogged() (errors []string) {
	for _, e := range d.agent.Log.Entries() {
		// The ID of a policy from a file is new in every run.
		text := strings.Replace(e.String(), "policy_id="+e.Fields["policy_id"], "", 1)
		if e.Level == "error" && !strings.Contains(text, "DeadlineExceeded") && !slices.Contains(errors, text) {
			errors = append(errors, text)
		}
	}
	return errors
}

func evaluations(log *rig.Log) int { return log.Count(rig.Ready) + log.Count(rig.NotReady) }

// evaluates waits for n evaluations, whether or not the target is ready.
func (d *dropIn) evaluates(n int) {
	d.Helper()
	log := d.agent.Log.FromNow()
	d.until("the agent has evaluated again", func() bool { return evaluations(log) >= n })
}

// runsOutOfStock asks for more than is left, and waits until that has joined.
func (d *dropIn) runsOutOfStock(left, demand int) {
	d.Helper()
	all := d.machines() + left
	d.group.setStock(left)
	d.demand(demand)
	d.until("what was left has joined", func() bool { return d.joined() == all })
	d.evaluates(3)
}

// restsAt waits until the cloud wants and runs n machines that have all joined,
// for three evaluations on end. Unlike settles, it lets a driver pass through n.
func (d *dropIn) restsAt(n int) {
	d.Helper()
	if d.ours {
		n += d.cordoned // Only the built-in drivers count those.
	}
	log := d.agent.Log.FromNow()
	d.until(fmt.Sprintf("the group rests at %d", n), func() bool {
		if d.group.size() != n || d.machines() != n || d.joined() != n-d.cordoned {
			log = d.agent.Log.FromNow()
		}
		return log.Count(rig.Ready) >= 3
	})
}
