package conformance

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
)

// victimCount leaves some machines to end after a provider's first few calls.
const victimCount = 8

// terminateWhileWorkArrives checks the use of Removal.Confirm. During each call
// that Terminate makes to the cloud, one of the machines still to be ended is
// given work, so the World reports a provider that goes by an older answer.
//
// It calls the provider itself, since only then is it known which calls are
// those of Terminate.
func (tr *trial) terminateWhileWorkArrives() {
	tr.reach(victimCount + 1)
	tr.plugin.Close()
	launches := tr.launches()
	nomad := &scheduler{world: tr.world}
	pool := tr.connect(nomad)

	seen := tr.observe(pool)
	require.Len(tr, seen.Members, victimCount+1)
	removal := provider.Removal{Token: uuid.NewString(), Size: 1, Members: seen.Members[:victimCount], LastLook: nomad.lastLook}
	var victims []victim
	for _, m := range removal.Members {
		v := victim{member: m.ID, node: tr.nodeOf(m)}
		fakenomad.In(tr.world).SetEligible(v.node, false)
		fakenomad.In(tr.world).FinishWork(v.node)
		victims = append(victims, v)
	}
	if seen.LowerFirst {
		require.NoError(tr, pool.Withdraw(tr.Context(), removal))
		time.Sleep(time.Minute)
		tr.observe(pool)
		removal.Token = uuid.NewString()
	}

	nomad.offer(victims)
	require.NoError(tr, pool.Terminate(tr.Context(), removal))
	busy := nomad.finish()
	time.Sleep(settleTime)
	require.Len(tr, tr.world.Machines(), 1+busy, "all but the machines with work are gone")
	require.Zero(tr, *launches, "replacements")
}

// connect makes the first policy's pool as a target would.
func (tr *trial) connect(transport http.RoundTripper) provider.Pool {
	cloud, err := tr.subject.Driver.Connect(provider.Env{
		Settings: settings.New(tr.subject.Agent),
		Wrap:     func(http.RoundTripper) http.RoundTripper { return transport },
	})
	require.NoError(tr, err)
	pool, err := cloud.Pool(provider.PoolConfig{Group: "subject", Name: "default", Settings: settings.New(nil, tr.blocks[0], tr.subject.Agent)})
	require.NoError(tr, err)
	return pool
}

func (tr *trial) observe(pool provider.Pool) provider.Observation {
	seen, err := pool.Observe(tr.Context(), provider.Query{Fresh: true})
	require.NoError(tr, err)
	return seen
}

func (tr *trial) nodeOf(member provider.Member) string {
	machines := tr.world.Machines()
	i := slices.IndexFunc(machines, func(m cloudtest.Machine) bool {
		id := tr.subject.Driver.Identify(m.Attributes)
		if id.MachineID != "" {
			return id.MachineID == member.MachineID
		}
		return id.MemberID == member.ID
	})
	require.GreaterOrEqual(tr, i, 0, "no node names the member %s", member.ID)
	return machines[i].NodeID
}

// victim is a member that is to be ended, and its node.
type victim struct{ member, node string }

// scheduler passes calls on to the World, and after each one places work on a
// victim that is still running.
type scheduler struct {
	world *cloudtest.World

	mu   sync.Mutex
	idle []victim
	busy []victim
}

func (s *scheduler) offer(victims []victim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idle = victims
}

// finish stops placing work, and counts the victims that were given some.
func (s *scheduler) finish() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idle = nil
	return len(s.busy)
}

func (s *scheduler) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := s.world.RoundTrip(r)

	s.mu.Lock()
	defer s.mu.Unlock()
	running := s.world.Machines()
	s.idle = slices.DeleteFunc(s.idle, func(v victim) bool {
		return !slices.ContainsFunc(running, func(m cloudtest.Machine) bool { return m.NodeID == v.node })
	})
	// The last is the one that a provider is likeliest to have checked long ago.
	if last := len(s.idle) - 1; last >= 0 {
		fakenomad.In(s.world).Place(s.idle[last].node, cloudtest.Alloc{})
		s.idle, s.busy = s.idle[:last], append(s.busy, s.idle[last])
	}
	return response, err
}

func (s *scheduler) lastLook(_ context.Context, members []provider.Member) ([]provider.Member, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(members), func(m provider.Member) bool {
		return slices.ContainsFunc(s.busy, func(v victim) bool { return v.member == m.ID })
	}), nil
}
