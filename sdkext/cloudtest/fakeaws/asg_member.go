package fakeaws

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

const (
	asgPending         = "Pending"
	asgPendingWait     = "Pending:Wait"
	asgInService       = "InService"
	asgStandby         = "Standby"
	asgTerminating     = "Terminating"
	asgTerminatingWait = "Terminating:Wait"
)

type asgMember struct {
	*ec2Instance
	owner *ASG
	zone  *asgZone
	// lifecycleState is empty once the member has left the group.
	lifecycleState string
	protected      bool
	unhealthy      bool
	// atRisk is set once capacity rebalancing has begun to replace it, and reused
	// once it is on its way to the warm pool.
	atRisk, reused bool
	// action is nil unless it waits in the group's Hook.
	action *asgAction
	// launch is nil for the members that the group began with.
	launch *asgActivity
}

func (m *asgMember) units() int    { return int(m.weight) }
func (m *asgMember) pending() bool { return strings.HasPrefix(m.lifecycleState, asgPending) }
func (m *asgMember) counts() bool  { return m.lifecycleState == asgInService || m.pending() }

// protectionHolds is false before InService, even for inherited protection.
func (m *asgMember) protectionHolds() bool { return m.protected && !m.pending() }

func (m *asgMember) leaving() bool {
	return m.lifecycleState == "" || strings.HasPrefix(m.lifecycleState, asgTerminating)
}

func (g *ASG) listed() []*asgMember {
	return slices.DeleteFunc(slices.Clone(g.members), func(m *asgMember) bool { return m.lifecycleState == "" })
}

// update is the only way to change a member, and keeps the group's sums right.
func (g *ASG) update(m *asgMember, state string, protected bool) {
	tally := func(sign int) {
		if !m.counts() {
			return
		}
		g.capacity += sign * m.units()
		m.zone.capacity += sign * m.units()
		if m.market == OnDemand {
			g.onDemand += sign * m.units()
		}
		if !m.protectionHolds() {
			g.unprotected += sign
		}
	}
	tally(-1)
	m.lifecycleState, m.protected = state, protected
	tally(+1)
}

func (g *ASG) addMember(z *asgZone, spec *launchSpec, market Market, state string) *asgMember {
	tags := map[string]string{"aws:autoscaling:groupName": g.config.Name}
	for key := range g.propagated {
		tags[key] = g.config.Tags[key]
	}
	m := &asgMember{ec2Instance: g.region.newInstance(spec, market, g.config.Name, tags), owner: g, zone: z}
	g.update(m, state, g.config.ProtectNew)
	g.members, g.region.groupMembers[m.id] = append(g.members, m), m
	m.onEnd = func() {
		// An instance that died behind the group's back looks well for a while.
		g.region.w.After(g.region.behavior.ASGReaction, func() {
			if !m.leaving() {
				m.unhealthy = true
				g.terminate(m, "", "an instance was taken out of service in response to an EC2 health check indicating it has been terminated or stopped")
			}
		})
	}
	return m
}

// land turns a reservation into a Pending member, and sees it into service.
func (g *ASG) land(z *asgZone, spec *launchSpec, market Market) {
	w := g.region.w
	m, dying := g.addMember(z, spec, market, asgPending), g.dying
	m.launch = g.begin("PreInService", "Launching a new EC2 instance: "+m.id, asgLaunchCause, z)
	if dying == "" {
		m.bootAfter(0)
	}
	whilePending := func(d time.Duration, next func()) {
		w.After(d, func() {
			if m.pending() {
				next()
			}
		})
	}
	enterService := func() {
		g.update(m, asgInService, m.protected)
		g.finish(m.launch, "Successful", "")
		g.failingSince = time.Time{}
		g.react()
	}
	whilePending(g.region.behavior.ASGPending, func() {
		switch {
		case dying != "":
			g.finish(m.launch, "Cancelled", dying)
			m.unhealthy = true
			g.backOff()
			g.terminate(m, "", "an instance was taken out of service in response to a launch failure")
		case g.config.LaunchHook > 0:
			g.update(m, asgPendingWait, m.protected)
			m.launch.Status = "MidLifecycleAction"
			whilePending(g.config.LaunchHook, enterService)
		default:
			enterService()
		}
	})
	g.react()
}

// terminate commits the group to removing a member. blame names the client's
// action that led to it, and is empty if none did.
func (g *ASG) terminate(m *asgMember, blame, cause string) *asgActivity {
	w := g.region.w
	if blame != "" && g.config.Hook.Name == "" {
		w.KillMachine(m.machine, blame)
	}
	if m.pending() && m.launch.End == "" {
		g.finish(m.launch, "Cancelled", "Instance was terminated while waiting for it to be in InService state.")
	}
	m.reused = g.config.ReuseOnScaleIn && cause == asgScaleInCause
	before := g.skew()
	activity := g.begin("InProgress", "Terminating EC2 instance: "+m.id, cause, m.zone)
	g.update(m, asgTerminating, m.protected)
	if g.upsetsZones(before) || g.upsetsMarkets(m) {
		g.skewedBy = cmp.Or(g.skewedBy, blame)
	}
	proceed := func() {
		g.update(m, asgTerminating, m.protected)
		activity.Status = "InProgress"
		m.shutDown()
		w.After(w.Delays().Delete, func() {
			g.finish(activity, "Successful", "")
			g.depart(m)
		})
	}
	if g.config.TerminateHook > 0 || g.config.Hook.Name != "" {
		g.update(m, asgTerminatingWait, m.protected)
		activity.Status = "MidLifecycleAction"
		g.awaitHooks(m, blame, proceed)
	} else {
		proceed()
	}
	g.react()
	return activity
}

func (g *ASG) depart(m *asgMember) {
	g.update(m, "", false)
	delete(g.region.groupMembers, m.id)
	if g.departed++; 2*g.departed > len(g.members) {
		g.members, g.departed = g.listed(), 0
	}
}
