package plan

import (
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/placement"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/removal"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// Each action records its intent, publishes it, has the host do the step, and
// takes in the result.

func (p *pass) launch(l *inventory.Launch) {
	if !l.Repeat {
		l.Request.Token = p.host.NewToken()
	}
	l.Pool.Writes.BeginLaunch(p.host.Now(), l, p.goal.Count)
	p.publish()

	step := &Launch{Pool: l.Pool.Name, Request: l.Request}
	p.host.Do(step)

	now := p.host.Now()
	began, report := l.Pool.Writes.EndLaunch(now, l, step.Launched, step.Err)
	p.note(now, report)
	p.note(now, l.Pool.Requests.Follow(now))
	p.settle(now)
	if began && !l.Retry {
		p.began(true)
	}
}

func (p *pass) probe(probe *inventory.Probe, l *inventory.Launch) {
	p.holds.Probing(p.host.Now(), probe)
	p.launch(l)
}

func (p *pass) reduce(r *inventory.Reduction) {
	r.Pool.Writes.BeginReduction(p.host.Now(), r)
	step := &Remove{Pool: r.Pool.Name, Removal: r.Removal(p.host.NewToken()), How: Terminate}
	if r.Lower {
		step.How = Lower
	} else if r.Recreate {
		step.How = Recreate
	}
	var termination *removal.Termination
	if !r.Lower {
		termination = p.removals.Terminate(p.host.Now(), r.Members)
		step.LastLook = termination.Look
	}
	p.publish()
	p.host.Do(step)

	now := p.host.Now()
	if step.Unsent {
		r.Cancel()
		termination.Unsent(now, step.Err)
		delete(p.freshAt, r.Pool)
		return
	}
	var kept []*inventory.Member
	if !r.Lower {
		r.Members, kept = termination.Outcome(now)
	}
	report := r.Pool.Writes.EndReduction(now, r, step.Err)
	if len(kept) > 0 {
		r.CutShort(kept)
	}
	p.note(now, report)
	if step.Err == nil {
		if !r.Lower {
			p.note(now, p.removals.Terminated(r.Pool, r.Members))
		}
		p.began(false)
	}
}

// letGo ends the wait of machines that the cloud has already taken out of the pool's size.
func (p *pass) letGo(pool *inventory.Pool, members []*inventory.Member) {
	termination := p.removals.Terminate(p.host.Now(), members)
	r := inventory.Reduction{Pool: pool, Members: members, Size: pool.Size.Units}
	step := &Remove{Pool: pool.Name, Removal: r.Removal(p.host.NewToken()), How: LetGo, LastLook: termination.Look}
	p.host.Do(step)

	switch now := p.host.Now(); {
	case step.Unsent:
		termination.Unsent(now, step.Err)
	case step.Err != nil:
		p.events.Failed(event.Remove, pool.Name, refusal.From(step.Err)[0])
		fallthrough
	default:
		termination.LetGo(now, step.Err)
	}
}

func (p *pass) doNodeTasks(tasks []*removal.Task) {
	// Others must not count on nodes that are about to drain.
	p.publish()
	p.host.Do(&NodeTasks{Tasks: tasks})

	began, kept := p.removals.Done(p.host.Now(), tasks)
	p.goal.Keep(kept)
	if began {
		p.began(false)
	}
}

func (p *pass) tidy(pool *inventory.Pool) {
	step := &Tidy{Pool: pool.Name}
	p.host.Do(step)
	pool.Writes.Tidied(p.host.Now(), step.Err)
	delete(p.freshAt, pool)
}

// scaleIn picks the victims, once. The goal becomes what they leave.
func (p *pass) scaleIn(now time.Time, units int, candidates []*inventory.Member) {
	reason := removal.Surplus
	if p.goal.ScalingIn {
		reason = removal.ScaleIn
	}

	victims := p.pickVictims(now, units, candidates)
	if !p.mayRemove(victims, candidates) {
		return
	}
	p.removals.Begin(now, victims, reason, p.goal.OnlyEmpty)
	for _, m := range victims {
		if m.Unusable == "" {
			units -= m.Weight
		}
	}
	p.goal.EndScaleIn(units)
	p.explainDemand()
}

func (p *pass) pickVictims(now time.Time, units int, candidates []*inventory.Member) []*inventory.Member {
	ranking := p.rank(&Rank{}, candidates)
	ranking.TakeCordoned, ranking.OnlyIdle, ranking.IdleFirst = p.goal.ScalingIn, p.goal.OnlyEmpty, p.config.IdleFirst
	p.ranking = &ranking
	return placement.Victims(p.situation(now), placement.Ranked(candidates, ranking), units)
}

func (p *pass) rank(step *Rank, candidates []*inventory.Member) placement.Ranking {
	for _, m := range candidates {
		step.NodeIDs = append(step.NodeIDs, m.Node.ID)
	}
	if p.host.Do(step); step.Err != nil {
		// The error may name another node each time.
		p.events.Once("rank", "failed", event.RankFailed{Err: step.Err})
		p.rankFailure = "cannot choose nodes to drain: " + step.Err.Error()
	} else {
		p.events.Ended("rank")
	}
	return placement.Ranking{NodeIDs: step.Ranked, Idle: step.Idle}
}
