package target

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/guard"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

const (
	// recentReading is the least time for which a reading answers for a group
	// whose loop is busy. It covers a launch or a removal in a slow cloud.
	recentReading = time.Minute
	slowToAnswer  = "the cloud or Nomad is slow to answer"
)

// publisher keeps the group's latest state for the agent and the ledger, which
// cannot wait for the end of a slow pass.
type publisher struct {
	// allowed reports whether the record is ours to write, and under whose lease.
	allowed func(context.Context) (holder string, ok bool)
	latest  atomic.Pointer[publication]
	// turn keeps a heartbeat from landing on top of a later record.
	turn chan struct{}
	// missed has an entry when the loop has failed to answer a Status.
	missed chan struct{}
}

type publication struct {
	record  ledger.Group
	members ledger.Members
	// readAt is when the reading behind it ended.
	readAt time.Time
	// ledger is nil if the record is not to be stored.
	ledger *ledger.Ledger
}

func newPublisher(allowed func(context.Context) (string, bool)) *publisher {
	p := &publisher{allowed: allowed, turn: make(chan struct{}, 1), missed: make(chan struct{}, 1)}
	p.latest.Store(&publication{})
	return p
}

// current gives the record, which is not ready once its reading is too old.
func (p *publication) current() ledger.Group {
	record := p.record
	if record.NotReady == "" && time.Since(p.readAt) > max(recentReading, activeSpan(record.Interval)) {
		record.NotReady = slowToAnswer
	}
	return record
}

// recent is for a Status that the loop has not answered in time.
func (p *publisher) recent() ledger.Group {
	select {
	case p.missed <- struct{}{}:
	default:
	}
	return p.latest.Load().current()
}

// keepFresh stands in for the loop, so that the strategy and other groups do not
// take a group that is slow for one that has gone.
func (p *publisher) keepFresh(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.missed:
			_ = guard.Call(func() error { p.store(ctx); return nil }) // The loop meets the same fault, and reports it.
		}
	}
}

func (p *publisher) store(ctx context.Context) {
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return
	}
	latest := p.latest.Load()
	if latest.ledger == nil {
		return
	}
	if holder, ok := p.allowed(ctx); ok {
		record := latest.current()
		record.LeaseHolder = holder
		latest.ledger.PutGroup(ctx, record)
		if !record.Disabled {
			latest.ledger.PutMembers(ctx, latest.members)
		}
	}
}
