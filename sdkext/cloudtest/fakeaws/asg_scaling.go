package fakeaws

import (
	"cmp"
	"slices"
	"time"
)

const (
	asgLaunchCause  = "an instance was started in response to a difference between desired and actual capacity"
	asgScaleInCause = "an instance was taken out of service in response to a difference between desired and actual capacity"

	asgSuspendsAfter = 24 * time.Hour
)

// asgFlight is an attempt to launch whose outcome is not yet known.
type asgFlight struct{ units int }

type asgShedding struct {
	// blame is empty if no client lowered the desired capacity.
	blame string
	// blocked is set once the group has logged that protection stops it.
	blocked bool
}

// setDesired takes the client's action, or "" for someone else's.
func (g *ASG) setDesired(n int, action string) {
	switch {
	case n > g.config.Desired:
		g.pause = 0
	case n < g.config.Desired && action == "":
		g.shedding = &asgShedding{}
	case n < g.config.Desired:
		g.shedding = &asgShedding{blame: "its group's termination policy, after " + action + " lowered the desired capacity"}
	}
	g.config.Desired = n
	g.react()
}

// react folds any number of changes into one look at the group.
func (g *ASG) react() {
	if g.reacting {
		return
	}
	g.reacting = true
	g.region.w.After(g.region.behavior.ASGReaction, func() {
		g.reacting = false
		g.shed()
		g.grow()
		g.planRebalance()
	})
}

func (g *ASG) grow() {
	flight := &asgFlight{g.config.Desired - g.capacity - g.inFlight}
	if flight.units <= 0 || g.pause != 0 || !g.runs("Launch") {
		return
	}
	g.flights, g.inFlight = append(g.flights, flight), g.inFlight+flight.units
	g.region.w.After(g.region.w.Delays().Create, func() {
		g.flights = slices.DeleteFunc(g.flights, func(f *asgFlight) bool { return f == flight })
		g.inFlight -= flight.units
		if g.launch(g.zones, flight.units) < flight.units {
			g.backOff()
		}
		g.react()
	})
}

// recallFlights takes up to the units out of the attempts under way.
func (g *ASG) recallFlights(units int) {
	for _, f := range g.flights {
		n := min(units, f.units)
		f.units, g.inFlight, units = f.units-n, g.inFlight-n, units-n
	}
}

// launch fills the emptiest zones first, logs a failure for each zone that has
// no room, and returns the units that it got.
func (g *ASG) launch(zones []*asgZone, units int) (got int) {
	for zones = slices.Clone(zones); got < units && len(zones) > 0; {
		z, market := emptiestZone(zones), g.shortMarket()
		spec, err := g.reserveIn(z, market)
		if err != nil {
			g.logFailure(z, market, err)
			zones = slices.DeleteFunc(zones, func(other *asgZone) bool { return other == z })
			continue
		}
		g.land(z, spec, market)
		got += int(spec.weight)
	}
	return got
}

func (g *ASG) reserveIn(z *asgZone, market Market) (_ *launchSpec, first *awsError) {
	for _, spec := range z.specs {
		err := g.region.reserve(spec, market)
		if err == nil {
			return spec, nil
		}
		first = cmp.Or(first, err)
	}
	return nil, first
}

func (g *ASG) backOff() {
	w := g.region.w
	if g.failingSince.IsZero() {
		g.failingSince = w.Now()
	} else if w.Now().Sub(g.failingSince) >= asgSuspendsAfter {
		g.suspendAsAWS()
	}
	pause := g.region.nextSerial()
	g.pause = pause
	w.After(w.Delays().Retry, func() {
		if g.pause != pause {
			return
		}
		g.pause = 0
		if g.capacity >= g.config.Desired {
			g.failingSince = time.Time{}
		}
		g.react()
	})
}

func (g *ASG) shed() {
	s := g.shedding
	if s == nil || !g.runs("Terminate") {
		return
	}
	g.removeExcess(func(*asgMember) bool { return true }, s.blame, asgScaleInCause)
	switch excess := g.capacity - g.config.Desired; {
	case excess+g.inFlight < g.lightest:
		g.shedding = nil
	case excess >= g.lightest && g.unprotected == 0 && !s.blocked:
		s.blocked = true
		const message = "Could not scale to desired capacity because all remaining instances are protected from scale-in."
		g.finish(g.begin("InProgress", message, asgScaleInCause, nil), "Cancelled", message)
	}
}

// removeExcess terminates the oldest unprotected members that qualify, but never
// goes below the desired capacity.
func (g *ASG) removeExcess(qualifies func(*asgMember) bool, blame, cause string) (removed int) {
	for _, m := range g.members {
		excess := g.capacity - g.config.Desired
		if excess < g.lightest || g.unprotected == 0 {
			break
		}
		spared := m.protectionHolds() || m.pending() && g.region.behavior.ScaleInSparesPending
		if m.counts() && !spared && m.units() <= excess && qualifies(m) {
			g.terminate(m, blame, cause)
			removed++
		}
	}
	return removed
}
