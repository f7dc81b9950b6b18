package plan

import (
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/placement"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/removal"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/replacement"
)

// replacer is the part of a pass that replaces machines. It comes last, so that
// a change of demand goes first.
type replacer struct{ *pass }

func (p replacer) next(now time.Time) *action {
	r := p.replacements
	r.Follow(now, p.goal.Count)
	if services := r.AwaitedServices(now); len(services) > 0 {
		return &action{do: func() { p.checkServices(services) }}
	}
	if !p.inventory.Nomad.Readable || p.inventory.Nomad.Outdated || p.rankFailure != "" {
		return nil
	}
	if cordoned := p.namedAndCordoned(now); len(cordoned) > 0 {
		return &action{nomad: true, do: func() { p.removeCordoned(now, cordoned) }}
	}
	if p.inventory.Ahead > 0 {
		if unfit := r.Unfit(now); len(unfit) > 0 {
			return &action{do: func() { p.removeUnfit(now, unfit) }}
		}
	}
	if units := r.Ready(); units > 0 && !p.removals.Draining() {
		return &action{nomad: true, do: func() { p.drainPredecessors(now, units) }}
	}
	if allowed := r.Allowance(removal.Replacing(p.removals)); allowed > 0 && p.atRest() {
		return p.nextStep(now, allowed)
	}
	return nil
}

// namedAndCordoned gives the machines that need no replacement first, within the budget.
func (p replacer) namedAndCordoned(now time.Time) []*inventory.Member {
	if !p.inventory.Named.Any() {
		return nil
	}
	members := slices.DeleteFunc(p.candidates(now), func(m *inventory.Member) bool { return m.Unusable == "" || !p.inventory.Named.Has(m) })
	return members[:min(len(members), replacement.Unspent(p.replacements, progress(p.Group).Underway))]
}

func (p replacer) removeCordoned(now time.Time, members []*inventory.Member) {
	// Ranking checks that the token can see whether a node is empty.
	if p.rank(&Rank{Oldest: true}, members); p.rankFailure == "" && p.mayRemove(members, members) {
		p.removals.Replace(now, members, inventory.Commanded, false)
	}
}

// nextStep launches first wherever it can. A pool whose machines cannot be
// replaced just now does not hold up the others.
func (p replacer) nextStep(now time.Time, allowed int) *action {
	b, s := &p.replacements.Backlog, p.situation(now)
	if b.Machines() == 0 && !p.config.Replace.ReturnToPreferred {
		return nil
	}
	candidates := p.candidates(now)
	var passed []*inventory.Pool
	for b.Refused(""); ; b.Refused("the cloud refuses the replacements, or no pool has room for them") {
		due := b.Due(candidates, func(pool *inventory.Pool) bool { return slices.Contains(passed, pool) })
		if len(due) == 0 {
			return p.nextReturn(now, candidates, allowed)
		}
		from, cause, some := due[0].Pool, due[0].Due, due[:min(len(due), allowed)]
		inPlace := b.Uneven(from) && !from.Paused && from.Tally().Count() <= from.Max
		if l := placement.Ahead(now, s, cause, some); l != nil && !inPlace {
			return &action{pool: l.Pool, do: func() { p.launchAhead(cause, due, l) }}
		}
		if inPlace && !s.Access(from).Refused || placement.Full(s, from, due[0].Weight) {
			return &action{nomad: true, do: func() { p.drainFirst(now, cause, due, len(some)) }}
		}
		passed = append(passed, from)
	}
}

func (p replacer) nextReturn(now time.Time, candidates []*inventory.Member, allowed int) *action {
	if !p.config.Replace.ReturnToPreferred {
		return nil
	}
	s := p.situation(now)
	movable := placement.AboveMin(placement.Victims(s, placement.Unranked(candidates), inventory.Unlimited))
	if len(movable) == 0 {
		return nil
	}
	worst := slices.MaxFunc(movable, func(a, b *inventory.Member) int { return a.Pool.Priority - b.Pool.Priority }).Pool
	movable = replacement.Of(movable, worst, inventory.Return)
	l := placement.Ahead(now, s, inventory.Return, movable[:min(len(movable), allowed)])
	switch {
	case l == nil:
		return nil
	case p.goal.Raised:
		// While nodes cannot be drained, each step would only add to the last.
		p.events.Once("return", "postponed", event.ReturnPostponed{})
		return nil
	default:
		p.events.Ended("return")
		return &action{pool: l.Pool, do: func() { p.launchAhead(inventory.Return, movable, l) }}
	}
}

// launchAhead first makes sure that Nomad and the cloud would let the predecessors go.
func (p replacer) launchAhead(cause inventory.Cause, predecessors []*inventory.Member, l *inventory.Launch) {
	if len(p.ranked(cause, predecessors)) == 0 || !p.mayRemove(predecessors, predecessors) {
		p.replacements.Evaluated(false)
		return
	}
	p.replacements.Begin(p.host.Now(), cause, predecessors, l.Pool, l.Request.Units)
	p.launch(l)
}

func (p replacer) drainPredecessors(now time.Time, units int) {
	step := p.replacements.Step
	candidates := p.candidates(now)
	switch from := p.inventory.PoolByID(step.Pool); {
	case step.Cause != inventory.Return:
		candidates = replacement.Weighing(replacement.Of(candidates, from, step.Cause), step.Weight)
	case from != nil:
		candidates = replacement.Of(candidates, from, step.Cause)
	default:
		candidates = replacement.Weighing(candidates, step.Weight)
	}
	ranked := p.ranked(step.Cause, candidates)
	if p.rankFailure != "" {
		return
	}
	victims := placement.Victims(p.situation(now), ranked, units)
	if len(victims) == 0 {
		p.replacements.Abandon(now, candidates)
		return
	}
	if services, ok := p.servicesOn(victims); ok {
		p.removals.Replace(now, victims, step.Cause, false)
		p.replacements.Draining(now, victims, services)
	}
}

func (p replacer) drainFirst(now time.Time, cause inventory.Cause, due []*inventory.Member, machines int) {
	p.replacements.Evaluated(false)
	ranked := p.ranked(cause, due)
	ranked = ranked[:min(len(ranked), machines)]
	var victims []*inventory.Member
	units := 0
	for _, c := range ranked {
		victims, units = append(victims, c.Member), units+c.Weight
	}
	if !due[0].Pool.Recreates {
		victims = placement.Victims(p.situation(now), ranked, units)
	}
	if len(victims) == 0 || !p.mayRemove(victims, due) {
		return
	}
	if services, ok := p.servicesOn(victims); ok {
		p.replacements.Begin(now, cause, victims, nil, units)
		p.removals.Replace(now, victims, cause, true)
		p.replacements.Draining(now, victims, services)
	}
}

// removeUnfit keeps the surplus that a stopped step leaves from costing a sound machine.
func (p replacer) removeUnfit(now time.Time, unfit []*inventory.Member) {
	candidates := slices.DeleteFunc(p.candidates(now), func(m *inventory.Member) bool { return !slices.Contains(unfit, m) })
	p.removals.Replace(now, placement.Victims(p.situation(now), placement.Unranked(candidates), p.goal.Surplus()), inventory.Unfit, false)
}

// ranked puts idle nodes first. Only a return goes by the policy's selector,
// which for the other causes might never let a busy node go.
func (p replacer) ranked(cause inventory.Cause, members []*inventory.Member) []placement.Candidate {
	if len(members) == 0 {
		return nil
	}
	ranking := p.rank(&Rank{Oldest: cause != inventory.Return}, members)
	ranking.IdleFirst = true
	return placement.Ranked(members, ranking)
}

func (p replacer) servicesOn(members []*inventory.Member) (services []replacement.Service, ok bool) {
	step := &ReadServices{}
	for _, m := range members {
		step.NodeIDs = append(step.NodeIDs, m.Node.ID)
	}
	ok = p.readServices(step)
	return step.Services, ok
}

func (p replacer) checkServices(awaited []replacement.Service) {
	step := &ReadServices{Awaited: awaited}
	if !p.readServices(step) {
		step.Services = awaited
	}
	p.replacements.ServicesChecked(p.host.Now(), step.Services)
}

func (p replacer) readServices(step *ReadServices) (ok bool) {
	if p.host.Do(step); step.Err != nil {
		p.events.Once("services", "unknown", event.ServicesUnknown{Err: step.Err})
		p.rankFailure = "cannot read the services of the nodes to drain"
		return false
	}
	p.events.Ended("services")
	return true
}
