package cluster

import (
	"context"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
)

type followed struct {
	*fakenomad.Nomad
	world  *cloudtest.World
	latest atomic.Pointer[Snapshot]
	// each, if set, sees every snapshot.
	each func(*Snapshot)
}

func follow(t *testing.T, story func(*testing.T, *followed)) {
	synctest.Test(t, func(t *testing.T) {
		f := &followed{world: cloudtest.New(t, cloudtest.Config{})}
		f.Nomad = fakenomad.In(f.world)
		client, err := api.NewClient(f.ClientConfig())
		require.NoError(t, err)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go NewReader(client).Run(ctx, func(r Reading) {
			if f.latest.Store(r.Snapshot); f.each != nil {
				f.each(r.Snapshot)
			}
		})
		story(t, f)
	})
}

func (f *followed) soon() *Snapshot {
	time.Sleep(10 * time.Second)
	synctest.Wait()
	return f.latest.Load()
}

var idle = cloudtest.NodeConfig{Idle: true}

func TestAJobsAllocationsAreFollowedWhateverItsName(t *testing.T) {
	for _, id := range []string{"plain", "a.b+(c", "quote\"and`tick", "parent/dispatch-1-a", "ünï 100%?"} {
		follow(t, func(t *testing.T, f *followed) {
			f.AddNode("node", idle, nil)
			f.soon()
			f.Submit(fakenomad.Job{ID: id, Namespace: "team", Count: 6})
			s := f.soon()
			assert.Len(t, s.Nodes[0].Allocs, 4, id)
			require.Len(t, s.Waiting, 1, id)
			assert.Equal(t, 2, s.Waiting[0].Count, id)
		})
	}
}

func TestAllPagesOfAllocationsAreRead(t *testing.T) {
	follow(t, func(t *testing.T, f *followed) {
		f.AddNode("node", cloudtest.NodeConfig{Work: make([]cloudtest.Alloc, pageSize+1)}, nil)
		assert.Len(t, f.soon().Nodes[0].Allocs, pageSize+1)
	})
}

func TestTheEndOfAStoppedJobsAllocationIsSeen(t *testing.T) {
	follow(t, func(t *testing.T, f *followed) {
		node := f.AddNode("node", idle, nil)
		f.Place(node, cloudtest.Alloc{Job: "slow", KillTimeout: 15 * time.Second})
		f.soon()
		f.StopJob("slow")
		require.True(t, f.soon().Nodes[0].Busy)
		assert.False(t, f.soon().Nodes[0].Busy)
	})
}

func TestWorkPlacedBetweenTwoReadsIsNotAlsoWaiting(t *testing.T) {
	follow(t, func(t *testing.T, f *followed) {
		node := f.AddNode("node", idle, nil)
		f.SetEligible(node, false)
		f.soon()
		f.each = func(s *Snapshot) {
			if len(s.Waiting) > 0 {
				assert.Empty(t, s.Nodes[0].Allocs)
			}
		}
		f.world.Inject(cloudtest.Fault{Op: "allocations.list", Times: 1, Before: func(cloudtest.Call) { f.SetEligible(node, true) }})
		f.Submit(fakenomad.Job{ID: "work", Count: 4})
		assert.Len(t, f.soon().Nodes[0].Allocs, 4)
	})
}

func TestANodeIsReadOnceHoweverBusyItIs(t *testing.T) {
	follow(t, func(t *testing.T, f *followed) {
		f.AddNode("node", idle, nil)
		f.Submit(fakenomad.Job{ID: "queue", Count: 100, RunFor: time.Second})
		f.soon()
		assert.Greater(t, f.world.Count(cloudtest.Match{Op: "allocations.list"}), 3)
		assert.Equal(t, 1, f.world.Count(cloudtest.Match{Op: "node.info"}))
		assert.Equal(t, 1, f.world.Count(cloudtest.Match{Op: "job.info"}))
	})
}

func TestAJobThatCannotBeReadHidesNoOtherWork(t *testing.T) {
	follow(t, func(t *testing.T, f *followed) {
		f.soon()
		lift := f.world.Inject(cloudtest.Fault{Op: "job.info", Resource: "odd", Status: http.StatusInternalServerError})
		f.Submit(fakenomad.Job{ID: "odd"})
		f.Submit(fakenomad.Job{ID: "plain"})
		s := f.soon()
		require.Len(t, s.Waiting, 1)
		assert.Equal(t, "plain", s.Waiting[0].Work.Job)

		lift()
		assert.Len(t, f.soon().Waiting, 2)
	})
}

func TestOneSlowListHidesNewWorkOnlyBriefly(t *testing.T) {
	follow(t, func(t *testing.T, f *followed) {
		f.soon()
		f.world.Inject(cloudtest.Fault{Op: "allocations.list", Times: 1, Before: func(cloudtest.Call) { time.Sleep(20 * time.Second) }})
		node := f.AddNode("node", idle, nil)
		f.Submit(fakenomad.Job{ID: "first"})
		time.Sleep(30 * time.Second)
		f.Place(node, cloudtest.Alloc{Job: "second"})
		time.Sleep(longestRest)
		assert.Len(t, f.soon().Nodes[0].Allocs, 2)
	})
}
