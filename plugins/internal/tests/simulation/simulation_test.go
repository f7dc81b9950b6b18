package simulation

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/awstest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	runs      = flag.Uint64("runs", 150, "how many seeds to play")
	trace     = flag.Bool("trace-calls", false, "print every call as well")
	focusOn   = flag.String("focus", "", "play only the seeds that are built around this disruption")
	without   = flag.String("without", "", "leave out these disruptions, separated by commas")
)

func TestMain(m *testing.M) {
	awstest.Isolate()
	// A run keeps little and throws much away.
	debug.SetGCPercent(1000)
	os.Exit(m.Run())
}

func TestSimulation(t *testing.T) {
	var count, calls int
	var played time.Duration
	for seed := *firstSeed; seed < *firstSeed+*runs; seed++ {
		if *focusOn != "" && focusOf(seed).name != *focusOn {
			continue
		}
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			r := play(t, seed)
			count, calls, played = count+1, calls+r.network.calls, played+r.took
		})
	}
	fmt.Printf("%d runs from seed %d: %d calls in %.0f simulated hours\n", count, *firstSeed, calls, played.Hours())
}

func TestASeedReplaysCallForCall(t *testing.T) {
	for seed := range uint64(10) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			assert.Equal(t, play(t, seed).network.history, play(t, seed).network.history)
		})
	}
}

// run is one seed's world, policies and disruptions.
type run struct {
	*testing.T
	seed uint64
	// random is for the main goroutine alone, so that its order of use is fixed.
	random *rand.Rand
	layout
	world   *cloudtest.World
	nomad   *fakenomad.Nomad
	network *network
	log     *virtual.Log
	// stateDir is empty if the ledger is in Nomad.
	stateDir string
	// queue is nil if the plugins have none.
	queue   *fakeaws.Queue
	notices notices
	groups  []*group
	// untouchable are the nodes that must never be drained or lose their machine.
	untouchable []fakenomad.Node
	demand      atomic.Int64
	schedule    schedule
	harm        *harm
	began       time.Time
	took        time.Duration

	// These are the faults in force. An agent that is down counts as a call fault.
	callFaults, nomadFaults, queueFaults, refusals period
	// ledgerChanged is when the ledger was last lost or altered behind the agents' backs.
	ledgerChanged moment
	policyEdited  moment
	// queueReaderDied is when an agent last died with a message that it had only just deleted.
	agentDied, queueReaderDied, messageDeleted moment

	// mu guards agents, watch, and what the checks remember in groups and pools.
	mu     sync.Mutex
	agents []*agent
	watch  watch
}

func play(t *testing.T, seed uint64) *run {
	r := &run{seed: seed, random: rand.New(rand.NewPCG(seed, 1))}
	defer func() {
		if t.Failed() {
			t.Logf("replay with: make simulate SEED=%d RUNS=1", seed)
		}
	}()
	// The plugins find the agent's own node through the environment.
	t.Setenv("NOMAD_ALLOC_ID", "")
	synctest.Test(t, func(t *testing.T) {
		r.T, r.began, r.watch = t, time.Now(), newWatch()
		r.setUp()
		defer r.finish()
		r.disrupt()
		r.awaitRest()
		r.checkLog()
		r.took = time.Since(r.began)
	})
	return r
}

const notePrefix = "*** "

// note puts what the simulation does among the plugins' lines.
func (r *run) note(format string, args ...any) {
	r.log.Accept("", hclog.NoLevel, notePrefix+fmt.Sprintf(format, args...))
}

// broke reports only the first broken rule, since the rest follow from it.
func (r *run) broke(format string, args ...any) {
	if !r.Failed() {
		r.note(format, args...)
		r.Errorf(format, args...)
	}
}

// finish stops all agents at once, so that none takes over from another, and prints the log.
func (r *run) finish() {
	r.network.cancelCrash()
	for _, a := range r.agents {
		a.Cut()
	}
	if r.Failed() || *trace {
		r.Log("\n" + strings.Join(r.log.Lines(), "\n"))
	}
	r.log.Clear()
}

func (r *run) oneIn(n int) bool { return r.random.IntN(n) == 0 }

func (r *run) between(least, most int) int { return least + r.random.IntN(most-least+1) }

// seconds has a fractional part, so that no two things happen at one instant
// and leave their order to the scheduler.
func (r *run) seconds(least, most int) time.Duration {
	return time.Duration(least)*time.Second + time.Duration(r.random.Int64N(int64(most-least)*int64(time.Second)))
}

func (r *run) maybe(d time.Duration) time.Duration { return pick(r, 0, d) }

func pick[T any](r *run, choices ...T) T { return choices[r.random.IntN(len(choices))] }
