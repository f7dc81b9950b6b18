package holds_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/holds"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory/inventorytest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

var backoff = refusal.Backoff{Initial: 10 * time.Second, Max: time.Minute}

type group struct {
	*inventorytest.Group
	*holds.Holds
	pool *inventory.Pool
}

// start gives a pool of instant fleets in three zones.
func start() group {
	world := inventorytest.New(inventorytest.Pool{Instant: true, Seen: provider.Observation{Offerings: inventorytest.Offerings("p", "a", "b", "c")}})
	hs := holds.New(world.Inventory, world.Events, inventorytest.NoJitter)
	hs.Config = holds.Config{Backoff: backoff, LaunchTimeout: inventorytest.LaunchTimeout, GoalTTL: time.Hour, QuotaPriority: 2}
	return group{world, hs, world.Pools[0]}
}

func (g group) refuse(zone string, cause refusal.Refusal) {
	g.Note(g.Now, inventory.Report{Pool: g.pool, Failures: []inventory.Failure{{
		Causes: refusal.List{cause}, Offerings: inventorytest.Offerings("p", zone), AskedAt: g.Now,
	}}})
}

func (g group) openZones() string {
	var zones []string
	for _, site := range g.Access(g.Now, g.pool).Sites {
		zones = append(zones, site.Zone)
	}
	return strings.Join(zones, " ")
}

var (
	stockOut = refusal.Refusal{Class: refusal.Capacity, Scope: refusal.Scope{Zone: "a", MachineType: "large"}}
	quota    = refusal.Refusal{Class: refusal.Quota, Scope: refusal.Scope{Quota: "cpus"}, VCPUs: 4}
)

func TestWhatARefusalHoldsAndForHowLong(t *testing.T) {
	for name, c := range map[string]struct {
		cause refusal.Refusal
		open  string
		lasts time.Duration
	}{
		"a stock-out":              {stockOut, "b c", backoff.Initial},
		"a quota":                  {quota, "", backoff.Initial},
		"no scope":                 {refusal.Refusal{Class: refusal.Unknown}, "", backoff.Initial},
		"a scope that is not ours": {refusal.Refusal{Class: refusal.Capacity, Scope: refusal.Scope{Zone: "z"}}, "", backoff.Initial},
		"a mistake":                {refusal.Refusal{Class: refusal.Config}, "", backoff.Max},
	} {
		g := start()
		g.refuse("a", c.cause)
		assert.Equal(t, c.open, g.openZones(), name)
		assert.Equal(t, c.lasts, g.NextOpening(g.Now), name)
	}
}

func TestTheBackOffDoublesForEachBurst(t *testing.T) {
	g := start()
	for _, want := range []int{10, 20, 40, 60, 60} {
		g.refuse("a", stockOut)
		g.refuse("a", stockOut)
		wait := g.NextOpening(g.Now)
		assert.Equal(t, time.Duration(want)*time.Second, wait)
		g.Read(wait)
	}
	g.Add("p", "running@a")
	g.Read(time.Second)
	g.Resolve(g.Now)
	assert.False(t, g.Any())
}

func TestWhichHoldsOfAnotherGroupBind(t *testing.T) {
	larger := quota
	larger.VCPUs = 64
	for name, c := range map[string]struct {
		cause    refusal.Refusal
		priority int
		open     string
		probed   bool
	}{
		"a stock-out":                       {stockOut, 2, "b c", false},
		"a quota":                           {quota, 2, "", true},
		"a quota, for larger machines":      {larger, 2, "a b c", false},
		"the same, of a more important one": {larger, 1, "", false},
		"a mistake":                         {refusal.Refusal{Class: refusal.Config, Scope: stockOut.Scope}, 2, "a b c", false},
	} {
		g := start()
		g.Heed(g.Now, []inventory.Neighbour{{Name: "other", QuotaPriority: c.priority, Short: true, Holds: []refusal.Hold{
			{Refusal: c.cause, Since: g.Now, At: g.Now, Until: g.Now.Add(time.Minute)},
		}}})
		assert.Equal(t, c.open, g.openZones(), name)
		assert.Equal(t, c.probed, g.NextProbe(g.Now, 5) != nil, name)
	}
}

func TestProbesGoRoundWhatWasNotRefusedAndOneThatFillsNarrowsTheHold(t *testing.T) {
	g, mistake := start(), refusal.Refusal{Class: refusal.Config}
	g.refuse("a", mistake)
	for _, zone := range []string{"b", "c"} {
		probe := g.NextProbe(g.Now, 5)
		require.Equal(t, zone, probe.Offering.Zone)
		require.Equal(t, backoff.Initial/2, probe.At.Sub(g.Now))
		g.Read(backoff.Initial / 2)
		if g.Probing(g.Now, probe); zone == "b" {
			g.refuse(zone, mistake)
		}
	}
	assert.Nil(t, g.NextProbe(g.Now, 5))

	g.Add("p", "running@c")
	g.Read(time.Second)
	g.Resolve(g.Now)
	assert.Equal(t, "c", g.openZones())
	g.refuse("c", mistake)
	assert.Empty(t, g.openZones())
}

func TestAProbeThatWasOnlyThrottledIsSentAgain(t *testing.T) {
	g := start()
	g.refuse("a", refusal.Refusal{Class: refusal.Config})
	g.Read(backoff.Initial / 2)
	probe := g.NextProbe(g.Now, 5)
	g.Probing(g.Now, probe)
	launch := &inventory.Launch{Pool: g.pool, Request: provider.Request{Units: 1, Offerings: []refusal.Offering{probe.Offering}}}
	g.pool.Writes.BeginLaunch(g.Now, launch, 5)
	g.Resolve(g.Now)
	assert.Nil(t, g.NextProbe(g.Now, 5), "one is out")

	g.pool.Writes.EndLaunch(g.Now, launch, nil, refusal.List{{Class: refusal.Throttle}})
	g.Resolve(g.Now)
	assert.Equal(t, probe.Offering.Zone, g.NextProbe(g.Now, 5).Offering.Zone)
}

func TestAStoredHoldLastsNoLongerThanItsSetting(t *testing.T) {
	g := start()
	tomorrow := g.Now.Add(24 * time.Hour)
	g.Restore(g.Now, []refusal.Hold{{Refusal: quota, Pool: "p", Since: tomorrow, At: tomorrow, Until: tomorrow.Add(time.Hour)}})
	assert.Equal(t, backoff.Max, g.NextOpening(g.Now))
}

func TestAMachineThatOnceDiedAtLaunchDoesNotEndTheProbesForGood(t *testing.T) {
	g := start()
	g.Note(g.Now, inventory.Report{Pool: g.pool, DiedAtLaunch: true})
	g.refuse("a", refusal.Refusal{Class: refusal.Config})
	assert.Nil(t, g.NextProbe(g.Now, 5))
	for range 3 {
		g.Read(backoff.Max)
		g.refuse("a", refusal.Refusal{Class: refusal.Config})
		g.Resolve(g.Now)
	}
	assert.NotNil(t, g.NextProbe(g.Now, 5))
}

func TestOnlyAShortageThatCostNothingIsHastened(t *testing.T) {
	for name, c := range map[string]struct {
		cause refusal.Refusal
		paid  bool
		lasts time.Duration
	}{
		"a stock-out":                 {cause: stockOut, lasts: backoff.Max / 3},
		"a quota":                     {cause: quota, lasts: backoff.Max / 3},
		"a quota that kills machines": {cause: quota, paid: true, lasts: backoff.Max},
		"a mistake":                   {cause: refusal.Refusal{Class: refusal.Config}, lasts: backoff.Max},
		"an unknown error":            {cause: refusal.Refusal{Class: refusal.Unknown}, lasts: backoff.Max},
	} {
		g := start()
		g.Note(g.Now, inventory.Report{Pool: g.pool, DiedAtLaunch: c.paid})
		for range 5 {
			g.Read(backoff.Max)
			g.refuse("a", c.cause)
		}
		g.Hasten(g.Now)
		assert.Equal(t, c.lasts, g.NextOpening(g.Now), name)
	}
}

func TestHastenedHoldsEndTogetherUnlessOneHasOnlyJustBegun(t *testing.T) {
	g := start()
	for zone, after := range []time.Duration{0, time.Second, 5 * time.Second} {
		g.Read(after)
		cause := stockOut
		cause.Scope.Zone = "abc"[zone : zone+1]
		g.refuse(cause.Scope.Zone, cause)
	}
	g.Hasten(g.Now)
	g.Read(g.NextOpening(g.Now))
	assert.Equal(t, "a b", g.openZones())
}

func TestOneRequestSpansZonesOnlyIfAllRanShort(t *testing.T) {
	for name, c := range map[string]struct {
		cause       refusal.Refusal
		able, spans bool
	}{
		"a quota":                    {quota, true, true},
		"a provider that cannot":     {quota, false, false},
		"other zones work":           {stockOut, true, false},
		"an error that may fail all": {refusal.Refusal{Class: refusal.Config}, true, false},
	} {
		g := start()
		g.Seen["p"].SpansZones = c.able
		g.refuse("a", c.cause)
		g.Read(backoff.Max)
		assert.Equal(t, c.spans, g.Access(g.Now, g.pool).SpansZones, name)
	}
}
