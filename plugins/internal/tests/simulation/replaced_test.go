package simulation

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A drain's metadata says why the plugins replace a machine. The checks hold
// that against what the simulation has done to the machine.

const (
	causeMark = "capacity_replaced"
	maxAge    = 2 * time.Minute
)

// rolloutAccount follows a group's replacements.
type rolloutAccount struct {
	// aging lasts while the policy has a node_max_age.
	aging period
	// lastDue is when any machine was last due. Until then, since a time when none was,
	// mostMachines is the most that the group has had.
	lastDue      moment
	mostMachines int
	// due has, by machine, its units and when it was last due.
	due map[string]dueMachine
}

type dueMachine struct {
	units int
	at    time.Time
}

// imageAccount follows what makes a pool's machines due.
type imageAccount struct {
	published, renamed moment
	// oldSlots has the names in a MIG when its image was published. A repair keeps the name and the template.
	oldSlots map[string]bool
	// capped lasts while its line has a max, and retired is the zone that it has lost.
	capped  period
	retired string
	// lostToImage counts the working machines that were drained for the present image.
	// stepUnderway is set if an earlier one may have had replacements on their way.
	badImage, hadBrokenDriver, stepUnderway bool
	lostToImage                             int
}

func (r *run) budgetOf(machines int) int {
	text, percent := strings.CutSuffix(cmp.Or(r.budget, "10%"), "%")
	n, _ := strconv.Atoi(text)
	if percent {
		n = machines * n / 100
	}
	return max(1, n)
}

func (p *pool) outdated(m machine) bool {
	return m.Zone == p.retired || p.published.within(time.Since(m.Started))
}

// mayBeOutdated adds a machine that was asked for before the image changed, and an
// instance whose tag names a pool that has left the policy.
func (p *pool) mayBeOutdated(m machine) bool {
	if p.kind == mig {
		return p.oldSlots[m.Name] && p.mig.Outdated() > 0
	}
	asked := time.Since(m.Started) + 2*slowestEffect
	return p.outdated(m) || p.published.within(asked) || p.kind == instant && (p.renamed.within(asked) || p.unlisted.within(noticeTime))
}

// hasCause reports whether the policy, and what has happened to the machine, give that cause to replace it.
func (r *run) hasCause(m machine, cause string) bool {
	p, g := m.pool, m.pool.group
	switch cause {
	case "outdated":
		return r.replacesOutdated && p.mayBeOutdated(m)
	case "above the pool's max":
		return r.replacesOutdated && p.capped.within(noticeTime)
	case "node_max_age":
		// AWS's first machines are older than the run.
		return g.aging.within(noticeTime) && (time.Since(m.Started) > maxAge-2*slowestEffect || m.Started.Equal(r.began))
	case "maintenance":
		return r.queue != nil && r.notices.has(m, maintenance)
	case "return to a preferred pool":
		return g.policy.Target["return_to_preferred"] == "true"
	case "interruption":
		return r.notices.warned(m)
	case "ended by the cloud":
		return r.notices.has(m, atHook) || p.splitsMarkets && m.Zone == p.retired
	case "unfit replacement":
		return p.hadBrokenDriver && !m.Started.Equal(r.began)
	default:
		return false
	}
}

var budgetedCauses = []string{"outdated", "above the pool's max", "node_max_age", "maintenance", "return to a preferred pool"}

// checkReplacements fails a replacement that has no cause, or that goes past the budget.
func (r *run) checkReplacements(g *group, all machines) {
	if !g.lastDue.within(2 * noticeTime) {
		g.mostMachines = 0
	}
	members, leaving := 0, 0
	for _, m := range all {
		if m.pool == nil || m.pool.group != g {
			continue
		}
		members++
		if slices.ContainsFunc(budgetedCauses, func(cause string) bool { return r.hasCause(m, cause) }) {
			g.due[m.ID] = dueMachine{weight(m.Machine), time.Now()}
			g.lastDue.mark()
		}
		if !m.ourDrain() || m.node.LastDrain.Meta[causeMark] == "" {
			delete(r.watch.replaced, m.ID)
			continue
		}
		cause := m.node.LastDrain.Meta[causeMark]
		if !r.watch.replaced[m.ID] {
			r.watch.replaced[m.ID] = true
			r.checkCause(m, cause)
		}
		if slices.Contains(budgetedCauses, cause) && !r.harm.wasEnded(m) && !r.endedByCloud(m) {
			leaving++
			g.lastDue.mark()
		}
	}
	g.mostMachines = max(g.mostMachines, members)
	if budget := r.budgetOf(g.mostMachines); leaving > budget {
		r.broke("%s is past its budget: %d machines are being replaced, for a budget of %d", g.name, leaving, budget)
	}
}

// checkCause runs as a drain begins.
func (r *run) checkCause(m machine, cause string) {
	p, g := m.pool, m.pool.group
	if !r.hasCause(m, cause) {
		r.broke("%s is replaced without cause: %s", m.name(), cause)
	}
	// Another pool's image may be sound, and a lost ledger knows of no bad one.
	if cause != "outdated" || !p.badImage || len(g.pools) > 1 || m.node.Work == 0 || r.ledgerChanged.within(time.Since(r.began)) {
		return
	}
	most := r.budgetOf(g.mostMachines)
	if p.stepUnderway {
		most *= 2
	}
	if p.lostToImage++; p.lostToImage > most {
		r.broke("a bad image cost more than a budget: %d working machines of %s were drained for it", p.lostToImage, p.name)
	}
}

// launchedAhead is what may be launched for the machines that are due: one budget of them, heaviest first.
func (r *run) launchedAhead(g *group) (units int) {
	var weights []int
	for id, m := range g.due {
		if time.Since(m.at) > noticeTime {
			delete(g.due, id)
		} else {
			weights = append(weights, m.units)
		}
	}
	slices.Sort(weights)
	for _, w := range weights[max(0, len(weights)-r.budgetOf(g.mostMachines)):] {
		units += w
	}
	return units
}

// stillDue names a machine that should have been replaced by now, if there is one.
func (r *run) stillDue(all machines) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range all {
		if m.pool == nil || r.isUntouchable(m.ID) {
			continue
		}
		at, scheduled := r.notices.of(m, maintenance)
		due := r.replacesOutdated && m.pool.outdated(m) || scheduled && r.queue != nil && !r.mayHaveLost(m, at)
		if due && !r.cannotGo(m.pool, all) || r.notices.has(m, atHook) {
			return m.name()
		}
	}
	return ""
}

// cannotGo reports whether the cloud would answer the removal of the pool's
// machines by ending the agent's, or by launching them again.
func (r *run) cannotGo(p *pool, all machines) bool {
	hasAgent := slices.ContainsFunc(all, func(m machine) bool { return m.pool == p && r.isUntouchable(m.ID) })
	return p.capped.within(0) && (p.rebalances && hasAgent || r.anyLossUpsets(p, all)) || p.weighted && r.cannotShedWeights()
}
