package nodes

import (
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/removal"
)

// withoutIndex is a proxy that makes no query block.
type withoutIndex struct{ next http.RoundTripper }

func (p withoutIndex) RoundTrip(r *http.Request) (*http.Response, error) {
	query := r.URL.Query()
	query.Del("index")
	r = r.Clone(r.Context())
	r.URL.RawQuery = query.Encode()
	return p.next.RoundTrip(r)
}

func TestWatchesCostLittleWhateverHappens(t *testing.T) {
	for name, c := range map[string]struct {
		drains       int
		takes        time.Duration
		proxy, fault bool
		calls, over  int
	}{
		"a drain ends":           {drains: 1, takes: blockFor / 2, calls: 1, over: 1},
		"it is slow":             {drains: 1, takes: 5 * blockFor / 2, calls: 3, over: 1},
		"it never ends":          {drains: 1, takes: 100 * watchFor, calls: int(watchFor/blockFor) + 1},
		"queries do not block":   {drains: 1, takes: time.Second, proxy: true, calls: 1},
		"Nomad fails":            {drains: 1, takes: time.Second, fault: true, calls: 1},
		"many scale-ins at once": {drains: 2 * maxWatches, takes: time.Second, calls: maxWatches, over: maxWatches},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				world := cloudtest.New(t, cloudtest.Config{Delays: cloudtest.Delays{Drain: c.takes}})
				config := fakenomad.In(world).ClientConfig()
				if c.proxy {
					config.HttpClient = &http.Client{Transport: withoutIndex{world}}
				}
				if c.fault {
					world.Inject(cloudtest.Fault{Op: "node.info", Status: http.StatusInternalServerError})
				}
				cluster := clusterOf(t, config)
				var over atomic.Int64
				for _, id := range addNodes(fakenomad.In(world), c.drains, cloudtest.Alloc{}) {
					cluster.Do(t.Context(), []*removal.Task{{Action: removal.Drain, NodeID: id, Mark: markWithTerms}}).Start(t.Context(), func() { over.Add(1) })
				}
				time.Sleep(2 * watchFor)
				assert.Equal(t, c.calls, world.Count(cloudtest.Match{Op: "node.info"}))
				assert.EqualValues(t, c.over, over.Load())
			})
		})
	}
}
