package replacement_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory/inventorytest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/replacement"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

// group has a goal of three joined machines, of which p1 is outdated.
type group struct {
	*inventorytest.Group
	*replacement.Replacements
	goal int
}

func start(config replacement.Config) *group {
	g := &group{Group: inventorytest.New(inventorytest.Pool{Members: "joined joined joined"}), goal: 3}
	config.LaunchTimeout, config.GoalTTL = inventorytest.LaunchTimeout, time.Hour
	g.Replacements = replacement.New(g.Inventory, g.Events)
	g.Config, g.Seen["p"].Members[0].Outdated, g.Node("p1").Drivers = config, "another template", []string{"docker"}
	g.read(0)
	g.Evaluated(true)
	return g
}

func (g *group) read(after time.Duration) {
	g.Read(after)
	g.Follow(g.Now, g.goal)
}

func (g *group) launch() {
	g.Begin(g.Now, inventory.Outdated, []*inventory.Member{g.Member("p1")}, g.Pools[0], 1)
	g.Seen["p"].Size++
	g.Add("p", "running")
	g.read(time.Second)
}

func (g *group) join(drivers ...string) {
	g.Join("p4")
	g.Node("p4").Created, g.Node("p4").Drivers = 1, drivers
	g.read(time.Second)
}

func TestWhichMachinesAreDue(t *testing.T) {
	for name, c := range map[string]struct {
		config replacement.Config
		change func(*group)
		want   string
	}{
		"none unless configured": {change: func(g *group) { g.Pools[0].Max = 1 }},
		"an outdated one":        {replacement.Config{Outdated: true}, func(*group) {}, "p1"},
		"those above the max":    {replacement.Config{Outdated: true}, func(g *group) { g.Pools[0].Max = 1 }, "p2"},
		"an old one": {replacement.Config{MaxAge: time.Hour}, func(g *group) {
			g.Seen["p"].Members[1].Created, g.Node("p3").Registered = g.Now.Add(-time.Hour), g.Now
		}, "p2"},
		"maintenance goes first": {replacement.Config{Outdated: true}, func(g *group) { g.Member("p3").Notice = provider.Maintenance }, "p3"},
	} {
		g := start(c.config)
		c.change(g)
		g.read(0)
		assert.Equal(t, c.want, inventorytest.IDs(g.Backlog.Due(slices.Collect(g.Members), func(*inventory.Pool) bool { return false })), name)
	}
}

func TestTheBudget(t *testing.T) {
	for want, budget := range map[int]replacement.Budget{1: {Percent: 10}, 2: {Percent: 70}, 5: {Machines: 5}} {
		g := start(replacement.Config{Budget: budget})
		assert.Equal(t, want, g.Allowance(0))
		assert.Equal(t, want-1, g.Allowance(1), "one still waits for batch work")
		g.launch()
		assert.Zero(t, g.Allowance(0))
	}
}

func TestAReplacementIsOutsideTheCountUntilDemandNeedsIt(t *testing.T) {
	g := start(replacement.Config{Outdated: true})
	g.launch()
	assert.Equal(t, []int{3, 0}, []int{g.Tally().Count(), g.Ready()})
	g.join("docker")
	assert.Equal(t, []int{3, 1}, []int{g.Tally().Count(), g.Ready()})

	g.goal = 4
	g.read(0)
	assert.Equal(t, 4, g.Tally().Count())
	assert.Nil(t, g.Step)
}

func TestAReplacementWithoutADriverStopsTheRolloutUntilThePoolChanges(t *testing.T) {
	g := start(replacement.Config{Outdated: true})
	g.launch()
	g.join("exec")
	assert.Zero(t, g.Ready())
	assert.Empty(t, g.Unfit(g.Now), "it may yet find it")
	g.read(time.Minute)
	assert.Equal(t, "p4", inventorytest.IDs(g.Unfit(g.Now)))

	g.read(48 * time.Hour)
	g.Evaluated(true)
	assert.Zero(t, g.Allowance(0))
	g.Seen["p"].Revision = "mended"
	g.read(0)
	assert.Equal(t, 1, g.Allowance(0))
}

func TestStoredProgressOpensWhole(t *testing.T) {
	const text = `{
		"step": {"cause": "outdated", "pool": "p", "into": "q", "units": 2, "in_place": true, "phase": "settling", "since": "2029-01-01T00:00:00Z",
			"drivers": ["docker"], "leaving": ["i-1"], "services": [{"namespace": "default", "job": "web"}]},
		"stop": {"why": "i-2 did not join Nomad", "at": "2029-01-01T00:00:00Z", "pool": "q", "revision": "1"}}`
	var stored replacement.Stored
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	require.NoError(t, decoder.Decode(&stored))
	again, err := json.Marshal(stored)
	require.NoError(t, err)
	assert.JSONEq(t, text, string(again))

	g := start(replacement.Config{})
	g.Restore(g.Now, stored)
	assert.Equal(t, []replacement.Service{{Namespace: "default", Job: "web"}}, g.AwaitedServices(g.Now))
}

func TestTheFirstReleasesLaunchForAReturnGoesOn(t *testing.T) {
	g := start(replacement.Config{ReturnToPreferred: true})
	g.Restore(g.Now, replacement.Launched(g.Now, 1))
	g.Seen["p"].Size++
	g.Add("p", "running")
	g.join()
	assert.Equal(t, []int{3, 1}, []int{g.Tally().Count(), g.Ready()})
}

func TestOneOldNodeWithoutADriverDoesNotExcuseTheReplacements(t *testing.T) {
	g := start(replacement.Config{Outdated: true})
	g.Begin(g.Now, inventory.Outdated, []*inventory.Member{g.Member("p2"), g.Member("p1")}, g.Pools[0], 1)
	g.Seen["p"].Size++
	g.Add("p", "running")
	g.join("exec")
	assert.Zero(t, g.Ready())
}

func TestAReplacementThatStaysIneligibleStopsTheRollout(t *testing.T) {
	g := start(replacement.Config{Outdated: true})
	g.launch()
	g.Join("p4")
	g.Node("p4").Created, g.Node("p4").Drivers, g.Node("p4").Eligible = 1, []string{"docker"}, false
	g.read(time.Second)
	g.read(5 * time.Minute)
	assert.Zero(t, g.Ready())
	assert.Empty(t, g.Unfit(g.Now), "a start-up script may yet make it eligible")
	g.read(inventorytest.LaunchTimeout - 5*time.Minute)
	assert.Equal(t, "p4", inventorytest.IDs(g.Unfit(g.Now)))
}

func TestAStopOutlastsATemplateThatCannotBeReadAtAStart(t *testing.T) {
	g := start(replacement.Config{Outdated: true})
	g.Restore(g.Now, replacement.Stored{Stop: &replacement.Stop{At: g.Now, Pool: "p", Revision: g.Pools[0].Revision()}})
	g.Seen["p"].Revision = "less the template's"
	g.read(time.Second)
	assert.NotNil(t, g.Stop)
	g.read(10 * time.Minute)
	assert.Nil(t, g.Stop)
}

func TestASurplusOfRoundingIsNoReplacement(t *testing.T) {
	g := start(replacement.Config{Outdated: true})
	g.goal = 2
	g.read(0)
	g.Begin(g.Now, inventory.Outdated, []*inventory.Member{g.Member("p1")}, g.Pools[0], 1)
	g.read(time.Second)
	assert.Nil(t, g.Step, "nothing was launched")
}
