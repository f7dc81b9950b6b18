package simulation

import (
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

// The rule that no machine dies with work on it is the fakes' to check, at the
// moment of each death. The others are checked here, after every call and
// every second, from what the fakes hold. The plugins' own word on their goal
// is taken only where it makes a check stricter.

// books is what the checks remember.
type books struct {
	sync.Mutex
	// refusals counts the stock-outs and quotas in force.
	refusals int
	// amnesiaUntil follows the loss of the ledger.
	amnesiaUntil time.Time
	// nomadFaults counts those in force, and nomadWellAt is when one last ended.
	nomadFaults int
	nomadWellAt time.Time
}

// account follows what one pool has been asked for.
type account struct {
	// asked is the pool's size, or without one the machines that it ever launched.
	asked    int
	launched atomic.Int64
	// parked is the most that the pool has been short of under a refusal, until parkedUntil.
	parked      int
	parkedUntil time.Time
	// forgotten is the launches that only a lost ledger knew of.
	forgotten int
}

// datedGoal is a group's goal at the time of a write.
type datedGoal struct {
	at    time.Time
	count int
}

const (
	// sighting is how long the plugins may take to see a change in the cloud.
	sighting = time.Minute
	// slowestEffect is the longest Create or OperationDelay, with its jitter.
	slowestEffect = 9 * time.Second
)

func (r *run) openAccounts(g *group) {
	r.books.Lock()
	defer r.books.Unlock()
	for _, p := range g.pools {
		if p.size != nil {
			p.asked = p.size()
		}
	}
	g.ceiling = r.requested(g)
	r.world.OnMachineStart(func(m cloudtest.Machine) {
		for _, p := range g.pools {
			if p.owns(m) {
				p.launched.Add(1)
			}
		}
	})
}

func (r *run) refusing() (over func()) {
	change := func(by int) {
		r.checkRules()
		r.books.Lock()
		defer r.books.Unlock()
		r.books.refusals += by
	}
	change(1)
	return func() { change(-1) }
}

// forgetGoals allows for a process that starts with nothing to go by but the
// pools' sizes, takes them for its goal, and misses launches that EC2 has yet to list.
func (r *run) forgetGoals() {
	r.books.Lock()
	defer r.books.Unlock()
	r.books.amnesiaUntil = time.Now().Add(sighting)
	for _, p := range r.pools() {
		if p.size == nil {
			p.forgotten = r.freshLaunches(p)
		}
	}
}

// ledgerInDoubt reports whether a record in Nomad may be unreadable or out of date.
func (r *run) ledgerInDoubt() bool {
	r.books.Lock()
	defer r.books.Unlock()
	return r.stateDir == "" && r.books.nomadInDoubt()
}

func (b *books) nomadInDoubt() bool { return b.nomadFaults > 0 || time.Since(b.nomadWellAt) < sighting }

func (r *run) troublingNomad(by int) {
	r.books.Lock()
	defer r.books.Unlock()
	r.books.nomadFaults, r.books.nomadWellAt = r.books.nomadFaults+by, time.Now()
}

func (r *run) freshLaunches(p *pool) (n int) {
	for _, instance := range fakeaws.In(r.world).Instances() {
		if instance.State == "pending" && p.owns(cloudtest.Machine{Type: instance.Type}) {
			n++
		}
	}
	for _, m := range r.world.Machines() {
		if p.owns(m) && time.Since(m.Started) < sighting {
			n++
		}
	}
	return n
}

func (r *run) isUntouchable(m cloudtest.Machine) bool {
	return slices.ContainsFunc(r.untouchable, func(n fakenomad.Node) bool { return n.MachineID == m.ID })
}

// pass lets time go by.
func (r *run) pass(d time.Duration) {
	for ; d > 0; d -= time.Second {
		time.Sleep(min(d, time.Second))
		r.checkRules()
	}
}

func (r *run) checkRules() {
	r.books.Lock()
	defer r.books.Unlock()
	for _, n := range r.untouchable {
		if now, ok := fakenomad.In(r.world).Node(n.ID); !ok || now.LastDrain != nil || !now.Eligible {
			r.broke("node %s was touched, and is the agent's own or of no pool", n.ID)
		}
	}
	if r.dryRun && r.world.Count(cloudtest.Match{WritesOnly: true}) > 0 {
		r.broke("a dry run made a write")
	}
	for _, g := range r.groups {
		if g.running != nil {
			r.checkLaunches(g)
		}
	}
}

// broke reports only the first broken rule, since the rest follow from it.
func (r *run) broke(format string, args ...any) {
	if !r.Failed() {
		r.note(format, args...)
		r.Errorf(format, args...)
	}
}

// checkLaunches fails a launch that takes what runs and is requested past the goal.
func (r *run) checkLaunches(g *group) {
	now := time.Now()
	g.ceiling = max(g.ceiling, int(g.running.Action(0).Count))
	if now.Before(r.books.amnesiaUntil) {
		g.ceiling = max(g.ceiling, r.requested(g))
	}

	grew, allowance := false, 0
	for _, p := range g.pools {
		asked := int(p.launched.Load())
		if p.size != nil {
			asked = p.size()
		}
		// A size raised to what has already landed launches nothing.
		grew = grew || asked > p.asked && (p.size == nil || asked > r.capacity(p))
		p.asked = asked
		allowance += r.parked(now, p)
		if now.Before(r.books.amnesiaUntil) {
			allowance += p.forgotten
		}
		if p.weighted {
			allowance += heavy - 1
		}
	}
	if writes := r.world.Count(cloudtest.Match{WritesOnly: true}); writes != g.writes || grew {
		g.writes, g.goals = writes, append(g.goals, datedGoal{now, r.goal(g)})
	}
	if !grew {
		return
	}
	// A launch shows some time after it was sent, and is held to the goal of then.
	goal := 0
	for _, past := range g.goals {
		if now.Sub(past.at) <= slowestEffect {
			goal = max(goal, past.count)
		}
	}
	allowance += r.replacedByAWS(g)
	if g.policy.Target["return_to_preferred"] == "true" {
		allowance += max(1, g.ceiling/10)
	}
	if requested := r.requested(g) - r.leaving(g); requested > goal+allowance {
		r.broke("%s launched past its goal: %d running or requested, for a goal of %d and an allowance of %d", g.name, requested, goal, allowance)
	}
}

// replacedByAWS gives what AWS may be launching by itself, having taken less
// than an instance's weight off its group.
func (r *run) replacedByAWS(g *group) (units int) {
	if r.decrementByOne && slices.ContainsFunc(g.pools, func(p *pool) bool { return p.weighted }) {
		for _, call := range r.world.Calls(cloudtest.Match{Op: "TerminateInstanceInAutoScalingGroup"}) {
			if time.Since(call.Time) < sighting {
				units += heavy
			}
		}
	}
	return units
}

// parked gives how much of the pool may be refused requests, or machines that
// came of them and that the plugins have yet to see. It goes by the last look,
// so that a request is never its own excuse.
func (r *run) parked(now time.Time, p *pool) int {
	if now.After(p.parkedUntil) {
		p.parked = 0
	}
	before := p.parked
	if p.size != nil && (r.books.refusals > 0 || p.parked > 0) {
		if short := p.size() - r.capacity(p); short > 0 {
			p.parked, p.parkedUntil = max(p.parked, short), now.Add(sighting)
		}
	}
	return before
}

// goal is the most that the policy ever asked for, or less if the target has published less.
func (r *run) goal(g *group) int {
	var record *ledger.Group
	if r.stateDir != "" {
		records, err := ledger.Open(r.agent.Block(), hclog.NewNullLogger(), nil)
		if assert.NoError(r, err) {
			record = records.Group(r.Context(), g.name)
		}
	} else if !r.books.nomadInDoubt() {
		// Read through the API, it would meet the faults and use up their dice.
		for path, items := range fakenomad.In(r.world).Variables() {
			if read := new(ledger.Group); strings.Contains(path, "/groups/"+g.name) && json.Unmarshal([]byte(items["record"]), read) == nil {
				record = read
			}
		}
	}
	if record == nil {
		return g.ceiling
	}
	return min(g.ceiling, record.Goal)
}

func (r *run) capacity(p *pool) int {
	units := 0
	for _, m := range r.world.Machines() {
		if p.owns(m) {
			units += weight(m)
		}
	}
	return units
}

func (r *run) requested(g *group) int {
	units := 0
	for _, p := range g.pools {
		if p.size == nil {
			units += r.capacity(p)
		} else {
			units += max(p.size(), r.capacity(p))
		}
	}
	return units
}

// leaving is the capacity that drains, or is due to be removed for never joining.
func (r *run) leaving(g *group) int {
	units := 0
	for _, m := range r.world.Machines() {
		node, joined := fakenomad.In(r.world).Node(m.NodeID)
		if (joined && !node.Eligible || !joined && time.Since(m.Started) > joinTimeout) && g.owns(m) {
			units += weight(m)
		}
	}
	return units
}
