package placement_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory/inventorytest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/placement"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

type pools = []inventorytest.Pool

func pool(name string, priority int, members string) inventorytest.Pool {
	return inventorytest.Pool{PoolConfig: inventory.PoolConfig{Name: name, Priority: priority}, Members: members}
}

func bounded(p inventorytest.Pool, least, most int) inventorytest.Pool {
	p.Min, p.Max = least, most
	return p
}

func rebalancing(members string) inventorytest.Pool {
	return inventorytest.Pool{Members: members, Seen: provider.Observation{Rebalances: []string{"a", "b"}}}
}

// situation has pools called "held" closed, and those called "tried" coming off hold.
func situation(g *inventorytest.Group, goal int) placement.Situation {
	return placement.Situation{
		Inventory: g.Inventory, Goal: goal, Confirmed: goal, MayProbe: true,
		Access: func(p *inventory.Pool) inventory.Access {
			if p.Name == "held" {
				return inventory.Access{ClosedBy: &refusal.Hold{}}
			}
			return inventory.Access{Sites: []inventory.Site{{Suspect: p.Name == "tried"}}}
		},
	}
}

func TestWhereGrowthGoes(t *testing.T) {
	for name, c := range map[string]struct {
		pools pools
		want  string
	}{
		"to the preferred pool":          {pools{pool("x", 1, ""), pool("y", 2, "")}, "x:6"},
		"to the emptier of equals":       {pools{pool("x", 1, "joined joined"), pool("y", 1, "")}, "y:4 x:2"},
		"on past a full pool":            {pools{bounded(pool("x", 1, "joined"), 0, 3), pool("y", 2, "")}, "x:2 y:4"},
		"to a pool's min first":          {pools{pool("x", 1, ""), bounded(pool("y", 2, ""), 2, 0)}, "y:2 x:4"},
		"round a hold":                   {pools{pool("held", 1, ""), pool("y", 2, "")}, "y:6"},
		"one to a pool that failed":      {pools{pool("tried", 1, ""), pool("y", 2, "")}, "tried:1 y:5"},
		"all to it if there is no other": {pools{pool("tried", 1, "")}, "tried:6"},
		"not on top of parked requests":  {pools{pool("x", 1, "refused refused")}, "x:4"},
	} {
		var got []string
		for _, share := range placement.Spread(situation(inventorytest.New(c.pools...), 8), 6, inventory.Unlimited) {
			got = append(got, fmt.Sprint(share.Pool.Name, ":", share.Units))
		}
		assert.Equal(t, c.want, strings.Join(got, " "), name)
	}
}

func TestWhichMachinesLeave(t *testing.T) {
	for name, c := range map[string]struct {
		pools      pools
		idle, want string
	}{
		"the fallback's first":        {pools{pool("x", 1, "joined joined"), pool("y", 2, "joined")}, "", "y1 x1"},
		"the fuller pool's":           {pools{pool("x", 1, "joined"), pool("y", 1, "joined joined joined")}, "", "y1 y2"},
		"the fuller zone's":           {pools{pool("x", 1, "joined@a joined@b joined@b")}, "", "x2 x1"},
		"a pool's min last":           {pools{pool("x", 1, "joined"), bounded(pool("y", 2, "joined joined"), 2, 0)}, "y1", "x1 y1"},
		"idle ones of any pool":       {pools{pool("x", 1, "joined joined"), pool("y", 2, "joined")}, "x1 x2", "x1 x2"},
		"or zone":                     {pools{pool("x", 1, "joined@a joined@a joined@a joined@b")}, "x4", "x4 x1"},
		"unless the cloud rebalances": {pools{rebalancing("joined@a joined@a joined@b")}, "p3", "p1 p3"},
	} {
		g := inventorytest.New(c.pools...)
		ranking := placement.Ranking{Idle: strings.Fields(c.idle), IdleFirst: true}
		for _, n := range g.Nodes {
			ranking.NodeIDs = append(ranking.NodeIDs, n.ID)
		}
		victims := placement.Victims(situation(g, 0), placement.Ranked(slices.Collect(g.Members), ranking), 2)
		assert.Equal(t, c.want, inventorytest.IDs(victims), name)
	}
}

func TestCordonedMachinesUseUpNoneOfAScaleInOfAPoolWithASplit(t *testing.T) {
	g := inventorytest.New(inventorytest.Pool{Members: "joined joined joined joined", Seen: provider.Observation{Split: &provider.Split{Market: refusal.OnDemand, Percent: 50}}})
	g.Member("p3").Unusable = inventory.Cordoned
	ranking := placement.Ranking{NodeIDs: []string{"p1", "p2", "p3", "p4"}, Idle: []string{"p3"}, TakeCordoned: true}
	assert.Equal(t, "p3 p1", inventorytest.IDs(placement.Victims(situation(g, 2), placement.Ranked(slices.Collect(g.Members), ranking), 1)))
}

// mixed is a pool that keeps two zones even and half of its machines on-demand.
// Each letter of markets is a member's: o, s, or ? if its node has yet to say.
func mixed(members, markets string) *inventorytest.Group {
	p := rebalancing(members)
	p.Seen.Split, p.Seen.LaunchesAhead = &provider.Split{Market: refusal.OnDemand, Percent: 50}, true
	g := inventorytest.New(p)
	for i, letter := range markets {
		g.Seen["p"].Members[i].Offering.Market = map[rune]refusal.Market{'o': refusal.OnDemand, 's': refusal.Spot}[letter]
	}
	g.Read(0)
	return g
}

func TestATerminationKeepsZonesAndMarketsWhereverItStops(t *testing.T) {
	for name, c := range map[string]struct{ members, markets, want string }{
		"spot goes first from an even number":          {"joined@a joined@a joined@b joined@b", "osos", "p2 p3 p4 p1"},
		"the fullest zone runs out of the next market": {"joined@a joined@a joined@a joined@b joined@b", "ssooo", "p3 p1 p4 p2 p5"},
		"a new machine's market is unknown":            {"joined@a joined@a joined@b starting@b", "oso?", ""},
	} {
		g := mixed(c.members, c.markets)
		joined := slices.DeleteFunc(slices.Collect(g.Members), func(m *inventory.Member) bool { return m.Node == nil })
		var got string
		if r := placement.Reduce(g.Pools[0], joined, 0); r != nil {
			got = inventorytest.IDs(r.Members)
		}
		assert.Equal(t, c.want, got, name)
	}
}

func TestNothingIsEndedWhileALaunchMayUpsetTheBalance(t *testing.T) {
	g := mixed("joined@a joined@a joined@b joined@b", "osos")
	g.Seen["p"].Size++
	g.Read(time.Second)
	assert.Nil(t, placement.Reduce(g.Pools[0], slices.Collect(g.Members), 0))
}

func TestWhatIsLaunchedAheadBesideATerminationIsTakenIn(t *testing.T) {
	p := rebalancing("joined@a joined@a joined@a joined@a joined@a")
	p.Seen.LaunchesAhead = true
	g := inventorytest.New(p)
	r := placement.Reduce(g.Pools[0], []*inventory.Member{g.Member("p1")}, 0)
	g.Pools[0].Writes.BeginReduction(g.Now, r)
	g.Pools[0].Writes.EndReduction(g.Now, r, nil)

	// The provider saw the new machines, and so left the size as it was.
	g.Seen["p"].Members[0].State = provider.Leaving
	g.Add("p", "starting@b starting@b")
	g.Read(time.Second)
	l := placement.TakeIn(g.Now, g.Pools[0])
	require.NotNil(t, l)
	assert.Equal(t, 6, l.Request.Size)
}

func TestALaunchAheadThatCrossesWithTheTerminationThatEvensThePoolIsTakenIn(t *testing.T) {
	for after, takenIn := range map[time.Duration]bool{2 * time.Second: true, 3 * time.Minute: false} {
		p := rebalancing("joined@a joined@a joined@a joined@b")
		p.Seen.LaunchesAhead, p.Seen.Rebalances = true, []string{"a", "b"}
		g := inventorytest.New(p)
		r := placement.Reduce(g.Pools[0], []*inventory.Member{g.Member("p1")}, 0)
		g.Pools[0].Writes.BeginReduction(g.Now, r)
		g.Pools[0].Writes.EndReduction(g.Now, r, nil)

		g.Seen["p"].Members[0].State, g.Seen["p"].Size = provider.Leaving, 3
		g.Add("p", "starting@b")
		g.Read(after)
		assert.Equal(t, takenIn, placement.TakeIn(g.Now, g.Pools[0]) != nil, after)
	}
}

func TestWhichDrainsAreTakenBack(t *testing.T) {
	for name, c := range map[string]struct {
		pools     []inventorytest.Pool
		draining  string
		shortfall int
		want      string
	}{
		"no more than is short":   {[]inventorytest.Pool{{Members: "joined joined joined"}}, "p1 p2 p3", 2, "p1 p2"},
		"the emptiest zone first": {[]inventorytest.Pool{{Members: "joined@a joined@a joined@a joined@b joined@b"}}, "p2 p3 p4 p5", 3, "p4 p2 p5"},
		"only while equal pools stay level": {
			[]inventorytest.Pool{{Members: "joined joined joined joined"}, {PoolConfig: inventory.PoolConfig{Name: "q"}}}, "p1 p2 p3 p4", 4, "p1 p2",
		},
	} {
		g := inventorytest.New(c.pools...)
		var draining []*inventory.Member
		for id := range strings.FieldsSeq(c.draining) {
			g.Member(id).Draining, draining = true, append(draining, g.Member(id))
		}
		got := placement.TakeBack(situation(g, g.Tally().Count()+c.shortfall), c.shortfall, draining)
		assert.Equal(t, c.want, inventorytest.IDs(got), name)
	}
}

func TestWhichRequestsAreWithdrawn(t *testing.T) {
	for name, c := range map[string]struct {
		members string
		goal    int
		want    string
	}{
		"refused ones, though they are wanted": {"joined refused requested", 3, "p2"},
		"those beyond the goal":                {"joined requested requested", 2, "p2"},
		"never a machine":                      {"joined starting", 0, ""},
	} {
		g := inventorytest.New(inventorytest.Pool{Members: c.members})
		assert.Equal(t, c.want, inventorytest.IDs(placement.Withdrawals(situation(g, c.goal))[g.Pools[0]].Members), name)
	}
}

func TestAGroupThatRebalancesIsGivenOnlyEvenSets(t *testing.T) {
	for drained, want := range map[string]string{"p1": "p1", "p1 p2": "p1", "p1 p2 p3": "p1 p3 p2"} {
		g := inventorytest.New(rebalancing("joined@a joined@a joined@b joined@b"))
		var members []*inventory.Member
		for id := range strings.FieldsSeq(drained) {
			members = append(members, g.Member(id))
		}
		assert.Equal(t, want, inventorytest.IDs(placement.Reduce(g.Pools[0], members, 0).Members), drained)
	}
}
