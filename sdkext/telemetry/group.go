package telemetry

import (
	"cmp"
	"regexp"
	"strconv"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

const (
	// maxCauses bounds the pairs of class and code that a pool tells apart,
	// since a cloud may invent codes. Later ones keep only their class.
	maxCauses = 16
	codeOther = "other"
	codeNone  = "none"
)

// plausibleCode keeps out a message that was mistaken for a code.
var plausibleCode = regexp.MustCompile(`^[\w.:-]{1,80}$`)

// Group names a group's series. A dry run may have the name of a live group.
type Group struct {
	Name   string
	DryRun bool
}

// emitter gives the one for the group's series.
func (g Group) emitter(emit emitter) emitter {
	if !g.DryRun {
		return emit
	}
	return func(m *metric, value float64, labels ...string) { emit(m.ofDryRun, value, labels...) }
}

type group struct {
	// record is nil until the first Report.
	record      *ledger.Group
	active      bool
	nomadReadAt time.Time
	pools       map[string]*pool
}

type pool struct {
	readAt          time.Time
	shifted, drains int
	causes          map[cause]*history
	// replaced is by reason.
	replaced map[string]int
}

type cause struct{ class, code string }

type history struct {
	refusals int
	last     time.Time
}

// Report takes the present state of a group, which must not change afterwards.
// active says whether the agent still evaluates its policy.
func (r *Recorder) Report(record ledger.Group, active bool) {
	r.update(func() {
		g := r.group(Group{record.Name, record.DryRun})
		g.record, g.active = new(record), active
		pools := make(map[string]*pool, len(record.Pools))
		for _, p := range record.Pools {
			pools[p.Name] = g.pool(p.Name)
		}
		g.pools = pools
		// A hold that outlived a restart has had no refusal in this process.
		for _, h := range record.Holds {
			g.pool(h.Pool).note(h.Refusal, h.At)
		}
	})
}

// Forget removes the series of a group.
func (r *Recorder) Forget(group Group) {
	r.update(func() { delete(r.groups, group) })
}

// NomadRead notes a good read of the group's nodes.
func (r *Recorder) NomadRead(group Group) {
	r.update(func() { r.group(group).nomadReadAt = time.Now() })
}

// PoolRead notes a good read of a pool.
func (r *Recorder) PoolRead(group Group, pool string) {
	r.update(func() { r.group(group).pool(pool).readAt = time.Now() })
}

// Refused counts one burst of errors.
func (r *Recorder) Refused(group Group, pool string, refused refusal.Refusal) {
	r.update(func() { r.group(group).pool(pool).note(refused, time.Now()).refusals++ })
}

// Shifted counts capacity that was asked of the pool because another was held.
func (r *Recorder) Shifted(group Group, pool string, units int) {
	r.update(func() { r.group(group).pool(pool).shifted += units })
}

// Drained counts a drain that began.
func (r *Recorder) Drained(group Group, pool string) {
	r.update(func() { r.group(group).pool(pool).drains++ })
}

// Replaced counts a machine of the pool. reason is one of a few fixed words.
func (r *Recorder) Replaced(group Group, pool, reason string) {
	r.update(func() { r.group(group).pool(pool).replaced[reason]++ })
}

// group and pool start the age of a read at once, so that it also grows for
// what has never been readable.
func (r *Recorder) group(name Group) *group {
	if r.groups[name] == nil {
		r.groups[name] = &group{nomadReadAt: time.Now(), pools: map[string]*pool{}}
	}
	return r.groups[name]
}

func (g *group) pool(name string) *pool {
	if g.pools[name] == nil {
		g.pools[name] = &pool{readAt: time.Now(), causes: map[cause]*history{}, replaced: map[string]int{}}
	}
	return g.pools[name]
}

func (p *pool) causeOf(r refusal.Refusal) cause {
	c := cause{string(r.Class), r.Code}
	if c.code == "" {
		c.code = codeNone
	}
	if p.causes[c] == nil && (len(p.causes) >= maxCauses || !plausibleCode.MatchString(c.code)) {
		c.code = codeOther
	}
	return c
}

func (p *pool) note(r refusal.Refusal, at time.Time) *history {
	c := p.causeOf(r)
	if p.causes[c] == nil {
		p.causes[c] = &history{}
	}
	h := p.causes[c]
	if at.After(h.last) {
		h.last = at
	}
	return h
}

func (g *group) emit(name string, emit emitter) {
	r, now := g.record, time.Now()
	if r == nil {
		return
	}
	emit(policyActive, oneIf(g.active), name)
	emit(ready, oneIf(r.NotReady == ""), name)
	emit(blocked, oneIf(r.Blocked != nil && r.Blocked.Active(now)), name)
	emit(goal, float64(r.Goal), name)
	emit(shortfall, float64(r.Shortfall()), name)
	// A group that waits for its lease has no pools, and reads nothing.
	if len(r.Pools) > 0 {
		emit(nomadReadAge, now.Sub(g.nomadReadAt).Seconds(), name)
	}
	emitConditions(now, name, r.Conditions, emit)
	for _, p := range r.Pauses {
		ends := "never"
		if !p.Until.IsZero() {
			ends = "by_itself"
		}
		emit(pauseAge, now.Sub(p.Since).Seconds(), name, p.Pool, ends)
	}
	emit(outdated, float64(r.Replacement.Outdated), name)
	emit(replacementsDue, float64(r.Replacement.Due), name)
	emit(replacementsUnderway, float64(r.Replacement.Underway), name)
	emit(interrupted, float64(r.Replacement.Interrupted), name)

	for _, state := range r.Pools {
		p := g.pool(state.Name)
		emitPool := func(m *metric, value float64, labels ...string) {
			emit(m, value, append([]string{name, state.Name}, labels...)...)
		}
		emitPool(poolInfo, 1, strconv.Itoa(state.Priority), cmp.Or(state.Market, "unknown"))
		emitPool(counted, float64(state.Count))
		emitPool(running, float64(state.Running))
		emitPool(joined, float64(state.Joined))
		emitPool(trying, float64(state.Trying))
		emitPool(parked, float64(state.Parked))
		emitPool(draining, float64(state.Draining))
		emitPool(poolReadAge, now.Sub(p.readAt).Seconds())
		emitPool(shifted, float64(p.shifted))
		emitPool(drains, float64(p.drains))
		for reason, count := range p.replaced {
			emitPool(replacements, float64(count), reason)
		}
		p.emitRefusals(now, state.Name, r.Holds, emitPool)
		p.emitQuotas(now, state, r.Holds, emitPool)
	}
}

func emitConditions(now time.Time, group string, standing []ledger.Condition, emit emitter) {
	type series struct{ pool, kind string }
	machines, ages := map[series]int{}, map[series]time.Duration{}
	for _, c := range standing {
		s := series{c.Pool, c.Kind}
		machines[s], ages[s] = machines[s]+c.Count, max(ages[s], now.Sub(c.Since))
	}
	for s, count := range machines {
		emit(conditions, float64(max(1, count)), group, s.pool, s.kind)
		emit(conditionAge, ages[s].Seconds(), group, s.pool, s.kind)
	}
}

// quotaMemory covers the gaps between a hold's end and the next refusal.
const quotaMemory = 10 * time.Minute

// emitQuotas gives what a request for a higher quota must name.
func (p *pool) emitQuotas(now time.Time, state ledger.Pool, groupHolds []refusal.Hold, emit emitter) {
	reached := map[[3]string]bool{}
	for _, h := range groupHolds {
		if h.Pool == state.Name && h.Class == refusal.Quota && (h.Active(now) || now.Sub(h.At) < quotaMemory) {
			reached[[3]string{plausible(h.Scope.Quota), plausible(cmp.Or(h.Scope.Region, state.Region)), p.causeOf(h.Refusal).code}] = true
		}
	}
	for labels := range reached {
		emit(quotas, 1, labels[:]...)
	}
}

func plausible(name string) string {
	if !plausibleCode.MatchString(name) {
		return "unknown"
	}
	return name
}

func (p *pool) emitRefusals(now time.Time, name string, groupHolds []refusal.Hold, emit emitter) {
	inForce := map[cause]int{}
	var wait time.Duration
	for _, h := range groupHolds {
		if h.Pool == name && h.Active(now) {
			inForce[p.causeOf(h.Refusal)]++
			if left := h.Until.Sub(now); wait == 0 || left < wait {
				wait = left
			}
		}
	}
	emit(nextTry, wait.Seconds())
	for c, h := range p.causes {
		emit(holds, float64(inForce[c]), c.class, c.code)
		emit(refusals, float64(h.refusals), c.class, c.code)
		// The counter is born at 1, which rate() cannot see. An alert on the age can.
		emit(refusalAge, now.Sub(h.last).Seconds(), c.class, c.code)
	}
}
