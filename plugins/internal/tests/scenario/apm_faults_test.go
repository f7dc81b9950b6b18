package scenario

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
)

func answering(status int, body string) virtual.Disturbance {
	return func(*http.Request, http.RoundTripper) (*http.Response, error) {
		return &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body))}, nil
	}
}

func delaying(by time.Duration) virtual.Disturbance {
	return func(r *http.Request, nomad http.RoundTripper) (*http.Response, error) {
		select {
		case <-time.After(by):
		case <-r.Context().Done():
		}
		return nomad.RoundTrip(r)
	}
}

func onlyFor(d virtual.Disturbance, applies func(*http.Request) bool) virtual.Disturbance {
	return func(r *http.Request, nomad http.RoundTripper) (*http.Response, error) {
		if applies(r) {
			return d(r, nomad)
		}
		return nomad.RoundTrip(r)
	}
}

var (
	refusing = func(*http.Request, http.RoundTripper) (*http.Response, error) {
		return nil, errors.New("dial tcp 127.0.0.1:4646: connect: connection refused")
	}
	forbidding = answering(http.StatusForbidden, "Permission denied")
	// someNamespaces is a token with no rule for every namespace.
	someNamespaces = onlyFor(forbidding, func(r *http.Request) bool {
		return strings.HasPrefix(r.URL.Path, "/v1/acl/") || strings.Contains(r.URL.Query().Get("namespace"), "acl-check")
	})
)

func TestNoGroupShrinksWhileTheAPMCannotReadNomad(t *testing.T) {
	for name, fault := range map[string]virtual.Disturbance{
		"down":                 refusing,
		"hanging":              delaying(time.Hour),
		"slow":                 delaying(20 * time.Second),
		"refused":              forbidding,
		"cut short":            answering(http.StatusOK, `[{"ID":`),
		"allocations refused":  onlyFor(forbidding, func(r *http.Request) bool { return r.URL.Path == "/v1/allocations" }),
		"only some namespaces": someNamespaces,
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *setup) {
				g := s.serve("idle", "idle_delay=2m", sized(3))
				s.addMIG(fakegce.MIGConfig{})
				s.demand.set(0)
				other := s.run(zonal(nil))
				s.wait(3 * interval)

				s.DisturbAPM(fault)
				s.demand.set(2)
				s.throughout(4*time.Minute, "the group keeps its nodes", func() bool { return s.nomad.Schedulable("idle") == 3 })
				assert.Equal(s, virtual.Answer{Value: 3}, g.Answer(0))
				assert.NotEmpty(s, g.need().Unsure)
				assert.Equal(s, 2, s.joined(), "another policy scales")
				assert.True(s, other.Status().Ready)
				assert.NotEmpty(s, s.Log.Lines("[warn] no group will shrink"))

				s.Restart()
				s.throughout(3*time.Minute, "after a restart too", func() bool { return s.nomad.Schedulable("idle") == 3 })
				s.DisturbAPM(nil)
				s.within(5*time.Minute, "the idle nodes go", func() bool { return g.size() == 0 })
			})
		})
	}
}

func TestATokenThatSeesSomeNamespacesStillBuysForThem(t *testing.T) {
	play(t, func(s *setup) {
		s.DisturbAPM(someNamespaces)
		g := s.serve("batch", nodeSize, sized(0))
		s.places(oneRound, fakenomad.Job{ID: "work", Count: 8})
		assert.Contains(s, g.need().Unsure, "lacks read-job")
	})
}

func TestAnErrorOfTheAPMHasNoWordsThatStopTheAgent(t *testing.T) {
	play(t, func(s *setup) {
		s.DisturbAPM(refusing)
		s.addMIG(fakegce.MIGConfig{Size: 2})
		policy := s.run(checked(zonal(nil), virtual.Check{Strategy: "pass-through", Query: "node_class=batch"}))
		s.throughout(time.Minute, "the group keeps its nodes", s.hasMachines(2))
		require.ErrorContains(s, policy.Answer(0).Err, "Nomad has not been read yet")
		assert.NotContains(s, policy.Answer(0).Err.Error(), "connection refused")
	})
}

func TestAQueryForAGroupThatNoTargetHasIsAnError(t *testing.T) {
	play(t, func(s *setup) {
		g := s.serve("batch", "", sized(2), func(p *virtual.Policy) { p.Checks[0].Query = "group=btach idle_delay=0s" })
		s.throughout(time.Minute, "the group keeps its nodes", s.hasMachines(2))
		assert.ErrorContains(s, g.Answer(0).Err, `no fresh record of group "btach"`)
	})
}

func TestAReloadKeepsHowLongNodesHaveBeenEmpty(t *testing.T) {
	play(t, func(s *setup) {
		s.serve("batch", "idle_delay=2m", sized(1))
		s.wait(100 * time.Second)
		s.Reload()
		s.within(50*time.Second, "the node is drained", func() bool { return s.joined() == 0 })
	})
}

func TestAnIdleClusterCostsLessThanACallASecond(t *testing.T) {
	play(t, func(s *setup) {
		for _, name := range []string{"a", "b", "c", "d", "e"} {
			s.serve(name, "", sized(1), func(p *virtual.Policy) { p.Interval, p.Min = 2*time.Second, 1 })
		}
		s.places(time.Second, fakenomad.Job{ID: "web", Type: "service", Count: 20})
		s.wait(interval)
		var calls atomic.Int64
		s.DisturbAPM(func(r *http.Request, nomad http.RoundTripper) (*http.Response, error) {
			calls.Add(1)
			return nomad.RoundTrip(r)
		})
		s.wait(100 * time.Second)
		assert.InDelta(s, 52, calls.Load(), 3)
	})
}

func TestLargeReadsTakeAtMostAFifthOfNomadsTime(t *testing.T) {
	play(t, func(s *setup) {
		s.nomad.AddNode("static", cloudtest.NodeConfig{Idle: true}, nil)
		g := s.serve("batch", "node_pool=other", sized(0))
		const cost = 200 * time.Millisecond
		var reads atomic.Int64
		s.DisturbAPM(onlyFor(delaying(cost), func(r *http.Request) bool {
			large := strings.HasSuffix(r.URL.Path, "s") && r.URL.Query().Get("per_page") != "1"
			if large {
				reads.Add(1)
			}
			return large
		}))
		s.nomad.Submit(fakenomad.Job{ID: "queue", Count: 2000, RunFor: time.Second})
		s.wait(2 * time.Minute)
		assert.LessOrEqual(s, time.Duration(reads.Load())*cost, 2*time.Minute/5)
		assert.Greater(s, reads.Load(), int64(30))
		assert.Empty(s, g.need().Unsure)
	})
}
