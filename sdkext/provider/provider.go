// Package provider is what a cloud implements to become a target. A provider
// observes, requests, withdraws, terminates and classifies. When and how much
// is decided elsewhere, in the same way for every cloud.
package provider

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
)

// Driver describes one kind of pool. None of its functions touches the network.
type Driver struct {
	// Name is the agent's name for the driver, and so the binary's.
	Name string
	// AgentKeys may stand only in the agent's plugin block. PoolKeys may stand
	// there, in a target block or in a pool line.
	AgentKeys, PoolKeys []string
	// NoWaitKey is optional. It is one of PoolKeys that, when true, has the effect
	// of wait_for_join = false, for a driver that replaces one with such a key.
	NoWaitKey string
	// NoEffect is optional. For each of those keys that is accepted only because
	// another driver takes it, it says why nothing comes of it here.
	NoEffect map[string]string

	// Explain classifies an error from its text. The code may be empty.
	Explain func(code, message string) refusal.Explanation
	// Identify reads a Nomad node's attributes. It returns the zero Identity
	// for a node that does not say it runs on this cloud.
	Identify func(attributes map[string]string) Identity
	// PoolID checks a pool's keys and names the cloud resource behind it. Two
	// pools have the same ID only if they have the same members.
	PoolID func(PoolConfig) (string, error)
	// Connect prepares clients from the agent's plugin block.
	Connect func(Env) (Cloud, error)
	// CheckConnect is optional. For validate, it rejects the values in the
	// agent's plugin block that Connect would, without looking for credentials.
	CheckConnect func(*settings.Block)
}

// Identity ties a Nomad node to a Member.
type Identity struct {
	// MachineID is compared with Member.MachineID.
	MachineID string
	// MemberID is compared with Member.ID, and decides if MachineID is empty.
	MemberID string
	// Zone and Market are optional, and play no part in that comparison.
	Zone   string
	Market refusal.Market
}

// Env is what a driver connects with.
type Env struct {
	// Settings is the agent's plugin block.
	Settings *settings.Block
	// Wrap must be put around the transport of every HTTP client, those that
	// fetch tokens included. It measures calls, and lets tests answer them.
	Wrap func(http.RoundTripper) http.RoundTripper
}

// PoolConfig configures one pool.
type PoolConfig struct {
	// Group is capacity_group, or empty if the policy does not set it.
	Group string
	// Name is what follows "pool_" in the key, or "default".
	Name string
	// Settings layers the pool line over the target block over the agent's.
	Settings *settings.Block
}

// Cloud holds what pools share, such as clients and rate limiters. It is used
// from several goroutines.
type Cloud interface {
	Pool(PoolConfig) (Pool, error)
}

// Pool is one source of machines. It is used from one goroutine at a time.
//
// Errors are a refusal.List wherever the cloud gave an answer. A transient
// error, or one of any other type, means that a write may have taken effect.
// Methods do not wait for the cloud to carry a write out, and leave retries to
// the caller.
type Pool interface {
	// Observe reads the pool and changes nothing.
	Observe(context.Context, Query) (Observation, error)
	// Request asks for more capacity. A pool with no size of its own returns
	// what it launched, beside the refusals for the rest.
	Request(context.Context, Request) ([]Member, error)
	// Withdraw lowers the pool's size without harm to any machine. It is
	// called only if Observation.CanLower is set.
	Withdraw(context.Context, Removal) error
	// Terminate removes the named members, and no others, without replacing
	// them. A member that is already gone is no error.
	Terminate(context.Context, Removal) error
}

// ErrChanged is what Terminate may return, before it has ended anything, if the
// pool is no longer as it was observed. The removal is then planned anew.
var ErrChanged = errors.New("the pool has changed since it was read")

// Tidier is a Pool whose writes leave something to undo later.
type Tidier interface {
	// Tidy is called, never in dry-run, while Observation.Untidy is set.
	Tidy(context.Context) error
}

// RemovalChecker is a Pool that can tell beforehand that a removal would be
// denied, so that no node is drained for nothing.
type RemovalChecker interface {
	// CheckRemoval changes nothing. An error of the class Permission says that
	// none of the members could be removed. Any other is ignored.
	CheckRemoval(context.Context, []Member) error
}

// Checker is a Pool that can look for mistakes which Observe does not show.
type Checker interface {
	// Check makes read calls only.
	Check(context.Context) []Finding
}

// Finding is one result of a Check.
type Finding struct {
	// Fatal is set if the pool cannot work as configured. Risks, and things
	// that could not be checked, leave it unset.
	Fatal   bool
	Message string
}

// Query qualifies a read.
type Query struct {
	// Fresh forbids answering from a cache. Without it a provider may reuse
	// its member list if one cheap call shows that the pool is at rest.
	Fresh bool
	// Since is when the pool was last asked to grow or last seen full,
	// whichever is later. Older errors are history. It is zero until either
	// has happened.
	Since time.Time
	// Held is set while the pool has a hold that a new Revision would end.
	Held bool
	// Outdated is set if outdated machines are to be replaced. The provider may then
	// make further calls to find them, and Revision must change with the template.
	Outdated bool
	// Memo is that of the pool's last observation.
	Memo string
	// Pools are the IDs of all the group's pools, least preferred first.
	Pools []string
	// Machines is for a provider whose cloud cannot list them just now. After a
	// failed read it has those last seen. Until the first good one it has those
	// that Nomad's nodes name, which may be of other pools. It must not be changed.
	Machines []Identity
}

// Request asks a pool to grow. If its outcome is unknown it is repeated
// unchanged, even after a restart; no other request has the same Token.
type Request struct {
	// Token is a UUID.
	Token string `json:"token"`
	Units int    `json:"units"`
	// Size is the pool's size with Units added.
	Size int `json:"size,omitempty"`
	// Offerings are those that a pool with no size of its own may use. They
	// are all in one zone, unless the pool has set Observation.SpansZones.
	Offerings []refusal.Offering `json:"offerings,omitempty"`
}

// Removal asks a pool to shrink.
type Removal struct {
	// Token is a UUID that is never used again.
	Token string
	// Size is the pool's size afterwards.
	Size int
	// Members are drained machines, and requests that have no machine. For
	// Withdraw they are those that Terminate will be given next, if any. In a
	// pool that rebalances, their order keeps the zones even after each one.
	Members []Member
	// LastLook is what Confirm calls. It is nil outside a running target.
	LastLook func(context.Context, []Member) ([]Member, error)
}

// Confirm reads Nomad again, and gives those of the members that may still be
// ended. Terminate is called straight after such a read. If it makes any other
// call to the cloud before one that ends machines, it must call Confirm in
// between, since a node can be given work while the cloud is slow to answer.
func (r Removal) Confirm(ctx context.Context, members []Member) ([]Member, error) {
	if r.LastLook == nil {
		return members, nil
	}
	return r.LastLook(ctx, members)
}
