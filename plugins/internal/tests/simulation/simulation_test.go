package simulation

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/awstest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	runs      = flag.Uint64("runs", 150, "how many seeds to play")
	trace     = flag.Bool("trace-calls", false, "print every call as well")
)

func TestMain(m *testing.M) {
	awstest.Isolate()
	// A run keeps little and throws much away.
	debug.SetGCPercent(1000)
	os.Exit(m.Run())
}

func TestSimulation(t *testing.T) {
	var calls int
	var played time.Duration
	for seed := *firstSeed; seed < *firstSeed+*runs; seed++ {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			r := play(t, seed)
			calls, played = calls+r.wire.calls, played+r.took
		})
	}
	fmt.Printf("%d runs from seed %d: %d calls in %.0f simulated hours\n", *runs, *firstSeed, calls, played.Hours())
}

func TestASeedReplaysCallForCall(t *testing.T) {
	for seed := range uint64(20) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			assert.Equal(t, play(t, seed).wire.history, play(t, seed).wire.history)
		})
	}
}

const class = "batch"

// run is one seed's world, policies and troubles.
type run struct {
	*testing.T
	seed uint64
	// dice is for the main goroutine alone, so that its order of use is fixed.
	dice  *rand.Rand
	world *cloudtest.World
	wire  *wire
	agent *virtual.Agent
	// long is set for the few runs that last long enough for timeouts to expire.
	long bool

	groups                 []*group
	stateDir               string
	dryRun, decrementByOne bool
	// untouchable are the nodes that must never be drained or lose their machine.
	untouchable []fakenomad.Node
	// rebalanceable is the agent's machine, if its cloud may end it of its own
	// accord. The fakes tell that from an end that we provoked.
	rebalanceable string

	took time.Duration

	demand atomic.Int64
	books  books
}

func play(t *testing.T, seed uint64) *run {
	r := &run{seed: seed, dice: rand.New(rand.NewPCG(seed, 1))}
	defer func() {
		if t.Failed() {
			t.Logf("replay with: make simulate SEED=%d RUNS=1", seed)
		}
	}()
	// The plugins find the agent's own node through the environment.
	t.Setenv("NOMAD_ALLOC_ID", "")
	synctest.Test(t, func(t *testing.T) {
		r.T = t
		start := time.Now()
		r.setUp()
		defer r.tellStory()
		r.misbehave()
		r.awaitGoal()
		r.took = time.Since(start)
	})
	return r
}

// note puts what the simulation does among the plugins' lines.
func (r *run) note(format string, args ...any) {
	r.agent.Log.Accept("", hclog.NoLevel, "*** "+fmt.Sprintf(format, args...))
}

func (r *run) tellStory() {
	r.wire.unplug()
	if r.Failed() || *trace {
		r.Log("\n" + strings.Join(r.agent.Log.Lines(), "\n"))
	}
	r.agent.Log.Clear()
}

func (r *run) wanted() int { return int(r.demand.Load()) }

func (r *run) want(demand int) {
	r.note("demand is %d", demand)
	r.demand.Store(int64(demand))
}

func (r *run) oneIn(n int) bool { return r.dice.IntN(n) == 0 }

func (r *run) between(least, most int) int { return least + r.dice.IntN(most-least+1) }

// seconds has a fractional part, so that no two things happen at one instant
// and leave their order to the scheduler.
func (r *run) seconds(least, most int) time.Duration {
	return time.Duration(least)*time.Second + time.Duration(r.dice.Int64N(int64(most-least)*int64(time.Second)))
}

func (r *run) maybe(d time.Duration) time.Duration { return pick(r, 0, d) }

func pick[T any](r *run, choices ...T) T { return choices[r.dice.IntN(len(choices))] }
