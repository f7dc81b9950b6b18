package target

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

const (
	kindLeaseHeldElsewhere = "lease_held_elsewhere"

	waitingForLedger = "waiting for the ledger"
	// ledgerRetry is the pace at which a starting group tries the ledger.
	ledgerRetry = 2 * time.Second
)

var errMayNotWrite = errors.New("the group has lost its lease, or has been switched to dry-run")

// start makes sure that the group may write, and has taken over what its
// predecessor stored. If it gives a reason why not, it also says when to try again.
func (l *loop) start(ctx context.Context) (notReady string, retry time.Duration) {
	if l.group == nil && l.startingSince.IsZero() {
		l.startingSince = time.Now()
	}
	if !l.key.dryRun {
		lease := l.plugin.leases.Lease(ctx, l.key.name)
		before := l.contest
		if l.contest = l.contested(lease); l.contest != before && l.contest != nil && l.group != nil && plan.SeesOtherAgent(l.group) {
			// It drained while a lost ledger left two holders, and has now given way.
			// Starting anew takes its removals over.
			l.group, l.startingSince = nil, time.Now()
		}
		switch lease.State {
		case ledger.HeldElsewhere:
			// All that we know is going out of date. The holder's record will replace it.
			l.group, l.startingSince, l.history = nil, time.Time{}, history{}
			return l.contest.Message, 0
		case ledger.Pending:
			return waitingForLedger, 0
		}
	}
	if l.group != nil {
		return "", 0
	}

	// Going on without the record would overwrite the goal and the holds.
	record, err := l.backend.ledger.ReadGroup(ctx, l.key.name)
	if err != nil && !ledger.Lasting(err) {
		// Nothing can be done without Nomad, so until it is back the wait costs nothing.
		var nomad plan.ReadNomad
		if (host{loop: l, ctx: ctx}).readNomad(&nomad); nomad.Reading.Err != nil {
			l.startingSince = time.Now()
		}
		if time.Since(l.startingSince) < ledger.StartupGrace {
			return waitingForLedger, ledgerRetry
		}
	}
	l.group, l.startingSince = plan.New(l.config(), l.random.Float64), time.Time{}
	l.report(event.Started{})
	l.restore(record)
	return "", 0
}

// contested gives the condition of a lease that two agents want, or nil. Only
// the holder writes the group's record, so it too must tell of the other.
func (l *loop) contested(lease ledger.Lease) *ledger.Condition {
	c := &ledger.Condition{Kind: kindLeaseHeldElsewhere, Since: time.Now()}
	switch {
	case lease.State == ledger.HeldElsewhere:
		c.Message = fmt.Sprintf("another agent, %s, holds the lease of the group or of one of its pools", lease.Holder)
	case len(lease.Waiting) > 0:
		c.Message = fmt.Sprintf("another agent, %s, also has a policy for the group or its pools, and waits for the lease", strings.Join(lease.Waiting, " and "))
	default:
		return nil
	}
	if l.contest != nil && l.contest.Message == c.Message {
		return l.contest
	}
	if lease.State != ledger.HeldElsewhere {
		l.log.Info("keeping the lease", "reason", c.Message)
	}
	return c
}
