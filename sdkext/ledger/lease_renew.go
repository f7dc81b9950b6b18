package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gofrs/flock"
)

const (
	// renewTimeout is longer than that of status, which a caller is waiting for.
	renewTimeout = 10 * time.Second
	// maxConflicts is far more than the agents that could write at one moment.
	maxConflicts = 10
)

// renewer is what only the goroutine of Leases.Run touches.
type renewer struct {
	*Leases
	lock *flock.Flock
	// others are the entries last read, and watched says since when each is unchanged.
	others    []agent
	watched   map[string]sighting
	renewedAt time.Time
	// wait is the time until the next check.
	wait time.Duration
}

// round is one reading of the table, and what follows from it.
type round struct {
	// others leaves out the dead and the lapsed. It is nil if the read failed.
	others []agent
	own    agent
	// decided has the claims as they were, with the leases that they would have.
	decided map[*claim]claim
}

func (r *renewer) unlock() {
	if r.lock != nil {
		_ = r.lock.Close() // The process is ending.
	}
}

// check brings the table and the claims into line, and reports whether anything is left to keep.
func (r *renewer) check(ctx context.Context) bool {
	began := time.Now()
	r.mu.Lock()
	l := r.ledger
	r.checking = true
	select {
	case <-r.asked: // This check answers it.
	default:
	}
	maps.DeleteFunc(r.claims, func(_ string, c *claim) bool { return c.dropped && !began.Before(c.until) })
	r.mu.Unlock()
	locks := processLocks{l.local, "locks/" + segment(r.driver)}
	if r.lock == nil {
		r.lock = locks.hold(ctx, r.id)
	}

	limited, cancel := context.WithTimeout(ctx, renewTimeout)
	defer cancel()
	result, err := r.update(limited, l, locks)
	for n := 0; errors.Is(err, errConflict) && n < maxConflicts; n++ {
		result, err = r.update(limited, l, locks)
	}
	if ctx.Err() != nil {
		return false
	}
	if result.others == nil {
		// The holder could not renew either, and is given time to afterwards.
		r.watched = nil
	}
	if l.health.note(err); err != nil {
		r.fallBack(ctx, result, locks, err)
	}
	return r.announce(began, result, err)
}

func (r *renewer) update(ctx context.Context, l *Ledger, locks processLocks) (round, error) {
	read, err := l.store.get(ctx, leasesKey(r.driver))
	var table leaseTable
	if err == nil && parse(read.data, &table) != nil {
		if table.Format > format {
			err = errors.New("the leases were written by a newer release")
		}
		// Whoever held a lease before the table was lost still believes that it does.
		table.Agents = r.others
	}
	if err != nil {
		return r.decide(nil), err
	}

	result := r.decide(r.living(ctx, table.Agents, locks))
	next := slices.Clone(result.others)
	if len(result.own.Holds)+len(result.own.Wants) > 0 {
		next = append(next, result.own)
	}
	i := slices.IndexFunc(table.Agents, func(a agent) bool { return a.ID == r.id })
	unchanged := i >= 0 && slices.Equal(table.Agents[i].Holds, result.own.Holds) && slices.Equal(table.Agents[i].Wants, result.own.Wants)
	if unchanged && len(next) == len(table.Agents) && time.Since(r.renewedAt) < renewEvery {
		return result, nil
	}

	now := result.own.Renewed
	data, err := json.Marshal(leaseTable{Header{Format: format, Written: now, Expires: now.Add(LeaseTerm)}, next})
	if err == nil && len(data) > maxRecordSize {
		err = fmt.Errorf("the leases take %d bytes, which is over the limit of %d", len(data), maxRecordSize)
	}
	if err == nil {
		err = l.store.swap(ctx, leasesKey(r.driver), read, data)
	}
	if err != nil {
		return result, err
	}
	if r.renewedAt = now; i < 0 || len(next) < len(table.Agents) {
		locks.sweep(ctx, next)
	}
	return result, nil
}

// living gives the other agents whose entries stand. It is never nil.
func (r *renewer) living(ctx context.Context, agents []agent, locks processLocks) []agent {
	now, watched, living := time.Now(), map[string]sighting{}, []agent{}
	for _, a := range agents {
		if a.ID == r.id {
			continue
		}
		seen, known := r.watched[a.ID]
		if !known || !seen.written.Equal(a.Renewed) {
			seen = sighting{a.Renewed, now}
		}
		if watched[a.ID] = seen; !a.lapsed(now, now.Sub(seen.at)) && locks.life(ctx, a.ID) != dead {
			a.Holds, a.Wants = sortedSet(a.Holds), sortedSet(a.Wants)
			living = append(living, a)
		}
	}
	r.others, r.watched = living, watched
	return living
}

// decide gives each claim the lease that it would have beside the others.
func (r *renewer) decide(others []agent) round {
	now := time.Now()
	result := round{others: others, own: agent{ID: r.id, Name: r.name, Renewed: now}, decided: map[*claim]claim{}}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.claims {
		d, wanted := *c, now.Before(c.until)
		holder, waiting := holderOf(c.keys, others), waitingFor(c.keys, others)
		if holder == nil && !wanted && !c.writing && len(waiting) > 0 {
			// It is being given away, so no write may begin.
			i := slices.IndexFunc(others, func(a agent) bool { return overlap(c.keys, a.Wants) })
			holder, c.tried = &others[i], false
		}
		switch {
		case holder != nil:
			d.Lease, d.holderID = Lease{State: HeldElsewhere, Holder: holder.Name}, holder.ID
			if wanted {
				result.own.Wants = append(result.own.Wants, c.keys...)
			}
		case wanted || c.State != HeldElsewhere:
			d.Lease = Lease{State: Held, Holder: r.name, Waiting: waiting}
			result.own.Holds = append(result.own.Holds, c.keys...)
		}
		result.decided[c] = d
	}
	result.own.Holds, result.own.Wants = sortedSet(result.own.Holds), sortedSet(result.own.Wants)
	return result
}

// fallBack replaces the leases that could not be stored. Scaling goes on, but
// not where that is likely to make two writers.
func (r *renewer) fallBack(ctx context.Context, result round, locks processLocks, err error) {
	r.mu.Lock()
	before := map[*claim]Lease{}
	for c := range result.decided {
		before[c] = c.Lease
	}
	r.mu.Unlock()

	lives := map[string]life{}
	lifeOf := func(id string) life {
		if _, known := lives[id]; !known {
			lives[id] = locks.life(ctx, id)
		}
		return lives[id]
	}
	for c, d := range result.decided {
		switch was := before[c]; {
		case d.State != Held:
		case was.State == HeldElsewhere && mayStillWrite(lifeOf(d.holderID), result.others != nil):
			d.Lease = was
		case was.State == Pending && !Lasting(err) && time.Since(d.made) < StartupGrace:
			d.Lease = Lease{}
		default:
			d.Lease = Lease{State: Unreachable}
		}
		result.decided[c] = d
	}
}

func mayStillWrite(holder life, lapsed bool) bool {
	return holder == alive || holder == unknown && !lapsed
}

// announce makes the round's leases those of the claims.
func (r *renewer) announce(began time.Time, result round, err error) (more bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	contested := len(result.own.Wants) > 0
	for c, d := range result.decided {
		if !slices.Equal(c.keys, d.keys) {
			continue // It has asked for other pools since.
		}
		if c.State != d.State && (c.tried || c.State != Pending) {
			c.changed()
		}
		c.Lease, c.holderID, c.tried = d.Lease, d.holderID, true
		contested = contested || len(c.Waiting) > 0
	}
	switch {
	case Lasting(err):
		r.wait = renewEvery
	case contested || err != nil:
		r.wait = contestedPoll
	default:
		r.wait = renewEvery - time.Since(r.renewedAt)
	}
	r.checkedAt, r.checking = began, false
	close(r.checked)
	r.checked = make(chan struct{})
	return len(r.claims) > 0
}
