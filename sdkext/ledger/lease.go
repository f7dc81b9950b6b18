package ledger

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"
)

const (
	// LeaseTerm is how long a lease outlasts a holder that has fallen silent.
	LeaseTerm = time.Minute
	// renewEvery lets a holder miss three renewals.
	renewEvery = LeaseTerm / 4
	// contestedPoll is how often the table is read while an agent waits for
	// another, or for a store that fails.
	contestedPoll = 2 * time.Second
)

// LeaseState says who may write to a group's pools.
type LeaseState int

// The states of a lease.
const (
	// Pending is a lease that the ledger has yet to grant or refuse.
	Pending LeaseState = iota
	// Held is ours.
	Held
	// HeldElsewhere is another agent's.
	HeldElsewhere
	// Unreachable is a lease that is nobody else's as far as is known, in a
	// ledger that cannot be used. Scaling goes on.
	Unreachable
)

// Lease is the standing of one group's claim.
type Lease struct {
	State LeaseState
	// Holder names the agent that has it, if any has.
	Holder string
	// Waiting names the agents that want it from us.
	Waiting []string
}

// MayWrite reports whether the group's pools are ours to change.
func (l Lease) MayWrite() bool { return l.State == Held || l.State == Unreachable }

// Leases takes and renews the leases of one plugin process, on a goroutine that
// does nothing else. Groups within the process do not exclude each other here.
type Leases struct {
	driver, id, name string
	// asked wakes the goroutine.
	asked chan struct{}

	mu     sync.Mutex
	ledger *Ledger
	claims map[string]*claim
	// checkedAt is when the last look at the table began, and checked is closed
	// when the next one ends.
	checkedAt time.Time
	checked   chan struct{}
	checking  bool
}

// claim is one group's wish for a lease.
type claim struct {
	Lease
	keys    []string
	changed func()
	// made is when it was first made, and until is when it starts to give way.
	made, until time.Time
	// tried is set once the ledger has been asked.
	tried bool
	// holderID goes with HeldElsewhere.
	holderID string
	// dropped is set once the group has nothing left to finish.
	dropped bool
	writing bool
}

// NewLeases returns leases that wait for Use and Run.
func NewLeases(driver string) *Leases {
	host, _ := os.Hostname() // The name is only for people.
	return &Leases{
		driver: driver, id: rand.Text(), name: fmt.Sprintf("%s (pid %d)", host, os.Getpid()),
		asked: make(chan struct{}, 1), claims: map[string]*claim{}, checked: make(chan struct{}),
	}
}

// Use names the ledger, before the first claim and after each reload.
func (k *Leases) Use(l *Ledger) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.ledger = l
}

// Claim asks for the group's pools, or goes on asking, and does not wait. After
// keep, a lease that we hold passes to any agent that wants it, and no other is
// taken. changed is called, and must not block, when the lease's state changes.
func (k *Leases) Claim(group string, pools []string, keep time.Duration, changed func()) {
	keys := leaseKeys(group, pools)
	k.mu.Lock()
	defer k.mu.Unlock()
	c := k.claims[group]
	if c == nil {
		c = &claim{made: time.Now()}
		k.claims[group] = c
	}
	if !slices.Equal(c.keys, keys) || c.State == HeldElsewhere && !time.Now().Before(c.until) {
		c.keys, c.tried = keys, false
		if c.State == Held {
			c.Lease = Lease{}
		}
		k.ask()
	}
	c.until, c.changed, c.dropped = time.Now().Add(keep), changed, false
}

// Drop lets the group's lease end when its claim runs out.
func (k *Leases) Drop(group string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if c := k.claims[group]; c != nil {
		c.dropped, c.changed = true, func() {}
	}
}

func (k *Leases) ask() {
	select {
	case k.asked <- struct{}{}:
	default:
	}
}

// Lease gives the standing of the group's claim. It waits for the ledger only
// if that has not been asked yet, or not for so long that the lease may be gone.
func (k *Leases) Lease(ctx context.Context, group string) Lease {
	return k.await(ctx, group, func(*claim) {})
}

// Write calls write if the group may write, and keeps the lease from being
// given away until it returns.
func (k *Leases) Write(ctx context.Context, group string, write func()) (allowed bool) {
	var pinned *claim
	if !k.await(ctx, group, func(c *claim) { pinned, c.writing = c, c.MayWrite() }).MayWrite() {
		return false
	}
	defer func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		pinned.writing = false
	}()
	write()
	return true
}

func (k *Leases) await(ctx context.Context, group string, known func(*claim)) Lease {
	k.mu.Lock()
	defer k.mu.Unlock()
	for {
		c := k.claims[group]
		if c == nil || ctx.Err() != nil {
			return Lease{}
		}
		// A process that was suspended has renewed nothing meanwhile.
		if c.tried && time.Since(k.checkedAt) < LeaseTerm-renewEvery {
			known(c)
			return c.Lease
		}
		checked := k.checked
		if !k.checking {
			k.ask()
		}
		k.mu.Unlock()
		select {
		case <-checked:
		case <-ctx.Done():
		}
		k.mu.Lock()
	}
}

// Run keeps the leases until the context ends, and then leaves them as the
// death of the process would.
func (k *Leases) Run(ctx context.Context) {
	r := &renewer{Leases: k}
	defer r.unlock()
	var due <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-k.asked:
		case <-due:
		}
		if due = nil; r.check(ctx) {
			due = time.After(r.wait)
		}
	}
}
