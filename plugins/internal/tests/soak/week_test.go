//go:build bench

package soak

import (
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/awstest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
)

func TestMain(m *testing.M) {
	awstest.Isolate()
	// Fine enough to tell the plugins' memory from the fakes'.
	runtime.MemProfileRate = 16 << 10
	os.Exit(m.Run())
}

const (
	gceZone, awsZone = "europe-west1-b", "us-east-1a"
	shiftsInADay     = 3
	peak             = 6
)

type keys = map[string]string

// Each driver has one pool that every shift's policy takes over, and one under
// a policy that stays all week.
var pools = map[string]func(w *cloudtest.World, name string) keys{
	"gce-mig": func(w *cloudtest.World, name string) keys {
		fakegce.In(w).AddMIG(fakegce.MIGConfig{Project: "acme", Zone: gceZone, Name: name, Node: cloudtest.NodeConfig{Class: name}})
		return keys{"project": "acme", "zone": gceZone, "mig_name": name}
	},
	"aws-asg": func(w *cloudtest.World, name string) keys {
		fakeaws.In(w).AddASG(fakeaws.ASGConfig{Name: name, Zones: []string{awsZone}, Node: cloudtest.NodeConfig{Class: name}})
		return keys{"aws_asg_name": name}
	},
	"aws-ec2-fleet": func(w *cloudtest.World, name string) keys {
		fakeaws.In(w).AddLaunchTemplate(fakeaws.LaunchTemplate{Region: "us-east-1", Name: name, Node: cloudtest.NodeConfig{Class: name}})
		return keys{"launch_template_name": name, "instance_types": "m5.large", "subnet_ids": "subnet-a"}
	},
}

type week struct {
	*testing.T
	world  *cloudtest.World
	agent  *virtual.Agent
	demand atomic.Int64
}

func TestBenchAWeekLeavesNothingBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		world := cloudtest.New(t, cloudtest.Config{Delays: cloudtest.Delays{Create: 5 * time.Second, Join: 20 * time.Second, Drain: 5 * time.Second}})
		fakeaws.In(world).AddSubnet("subnet-a", awsZone)
		w := &week{T: t, world: world, agent: virtual.Start(t, world, 1, nil)}
		passing := map[string]keys{}
		for driver, addPool := range pools {
			w.run(driver, "standing-"+driver, "standing-"+driver, addPool(world, "standing-"+driver))
			passing[driver] = addPool(world, driver)
		}

		fmt.Println("| Day | Heap, kB | Without texts from the cloud, kB | Goroutines | Files and folders in the ledger |\n|--:|--:|--:|--:|--:|")
		var heaps, goroutines, files []int
		for day := 1; day <= 7; day++ {
			for shift := range shiftsInADay {
				w.shift(fmt.Sprintf("%d-%d", day, shift), passing)
			}
			heap, texts := pluginsHeap()
			heaps, goroutines = append(heaps, heap-texts), append(goroutines, runtime.NumGoroutine())
			files = append(files, w.ledgerEntries())
			fmt.Printf("| %d | %d | %d | %d | %d |\n", day, heap/1000, heaps[day-1]/1000, goroutines[day-1], files[day-1])
		}
		// The ledger keeps records for a day, so the first is not yet typical.
		departed := 5 * shiftsInADay * len(pools)
		// Among so few, the error of the sampling hides anything much smaller.
		assert.Less(t, (heaps[6]-heaps[1])/departed, 8000, "bytes kept of each policy")
		assert.InEpsilon(t, files[1], files[6], 0.25)
		assert.Equal(t, goroutines[1], goroutines[6])
	})
}

func (w *week) run(driver, group, class string, pool keys) *virtual.Running {
	return w.agent.Run(virtual.Policy{
		Driver: driver, Interval: 3 * time.Minute,
		Target: keys{"capacity_group": group, "node_class": class, "node_purge": "true", "pool_only": logfmt(pool)},
		Checks: []virtual.Check{{
			Strategy: "capacity-aware", Config: keys{"capacity_group": group, "mode": "pass-through"},
			Metric: func() float64 { return float64(w.demand.Load()) },
		}},
	})
}

func logfmt(pool keys) (line string) {
	for key, value := range pool {
		line += key + "=" + value + " "
	}
	return line
}

// shift begins with half an hour in which new policies come, meet a stock-out, grow, shrink and go.
func (w *week) shift(name string, passing map[string]keys) {
	var policies []*virtual.Running
	for driver, pool := range passing {
		policies = append(policies, w.run(driver, driver+"-"+name, driver, pool))
	}
	w.stock(0)
	w.demand.Store(peak)
	time.Sleep(5 * time.Minute)
	w.stock(-1)
	time.Sleep(15 * time.Minute)
	require.Equal(w, 2*len(pools)*peak, fakenomad.In(w.world).Schedulable(""))

	w.demand.Store(0)
	time.Sleep(10 * time.Minute)
	require.Empty(w, w.world.Machines())
	for _, p := range policies {
		require.NoError(w, p.Err())
		p.Stop()
	}
	time.Sleep(24*time.Hour/shiftsInADay - 30*time.Minute - time.Millisecond)
	w.agent.Log.Clear()
}

func (w *week) ledgerEntries() (n int) {
	require.NoError(w, filepath.WalkDir(w.agent.Block()["state_dir"], func(_ string, _ fs.DirEntry, err error) error {
		n++
		return err
	}))
	return n
}

func (w *week) stock(machines int) {
	fakeaws.In(w.world).SetStock(fakeaws.EC2Offering{}, machines)
	fakegce.In(w.world).SetStock(gceZone, "n2d-standard-4", false, machines)
}

// pluginsHeap estimates the live bytes that were allocated neither by the fakes
// nor for the stand-in agent's list of Scale calls. texts is the part that may be in
// two stores which a week does not fill: a MIG's log of errors, and the messages
// that have been searched for secrets.
func pluginsHeap() (bytes, texts int) {
	runtime.GC()
	runtime.GC()
	n, _ := runtime.MemProfile(nil, false)
	records := make([]runtime.MemProfileRecord, 2*n)
	n, _ = runtime.MemProfile(records, false)
	for _, r := range records[:n] {
		by := allocatedBy(r.Stack())
		if hasAnyPrefix(by, "sdkext/cloudtest", "plugins/internal/tests/virtual", "plugins/internal/tests/soak") {
			continue
		}
		// The profile holds one small object in each MemProfileRate bytes, and all large ones.
		size := float64(r.InUseBytes()) / float64(r.InUseObjects())
		estimate := int(float64(r.InUseBytes()) / (1 - math.Exp(-size/float64(runtime.MemProfileRate))))
		if bytes += estimate; hasAnyPrefix(by, "sdkext/redact", "plugins/internal/gce/mig.api.list", "plugins/internal/gce/mig.(*pool).readLog") {
			texts += estimate
		}
	}
	return bytes, texts
}

func hasAnyPrefix(name string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// allocatedBy gives the innermost function that is in this module.
func allocatedBy(stack []uintptr) string {
	for frames, more := runtime.CallersFrames(stack), true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if _, name, ours := strings.Cut(frame.Function, "/nomad-autoscaler-capacity/"); ours {
			return name
		}
	}
	return ""
}
