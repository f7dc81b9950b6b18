//go:build integration && bench && linux

package integration

import (
	"fmt"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/rig"
)

const stockAgent = `
nomad {
  token = %q
}

apm "nomad-apm" {
  driver = "nomad-apm"
}

target "gce-mig" {
  driver = "gce-mig"
}

strategy "target-value" {
  driver = "target-value"
}
`

// stockPolicy is evaluated as often as demandPolicy.
const stockPolicy = `
scaling "batch" {
  enabled = true
  min     = 2
  max     = 100
  policy {
    cooldown            = %q
    evaluation_interval = "2s"
    check "cpu" {
      source = "nomad-apm"
      query  = "percentage-allocated_cpu"
      strategy "target-value" {
        target = 70
      }
    }
    target "gce-mig" {
      node_class = "batch"
      project    = "acme"
      zone       = "europe-west1-b"
      mig_name   = "batch"
    }
  }
}
`

// A cluster of 2 nodes gets work for 20.
func TestBenchBurst(t *testing.T) {
	const boot, before, needed, perNode = 6 * time.Second, 2, 20, 4
	play := func(name string, start func(*fleet) *fakegce.MIG) (took time.Duration, nodes int) {
		t.Run(name, func(t *testing.T) {
			f := startFleet(t, boot)
			mig := start(f)
			f.AwaitNodes(t, before)
			f.awaitEvaluations(2)

			began := time.Now()
			f.submit(t, newJob("burst", api.JobTypeBatch, needed*perNode, 1000, 256))
			f.AwaitRunning(t, "burst", needed*perNode)
			took, nodes = time.Since(began), mig.TargetSize()
			t.Logf("placed in %.1f s, on a group of %d, by way of %v", took.Seconds(), nodes, sizesAskedFor(t, f.agent.Log))
			f.awaitEvaluations(5)
			t.Logf("five evaluations later the group is %d", mig.TargetSize())
			nodes = max(nodes, mig.TargetSize())
		})
		return took, nodes
	}
	playStock := func(cooldown string) (took time.Duration, nodes int) {
		return play("stock with a cooldown of "+cooldown, func(f *fleet) *fakegce.MIG {
			mig := f.addMIG(fakegce.MIGConfig{Name: "batch", Size: before})
			f.AwaitNodes(f, before)
			f.policies["batch"] = fmt.Sprintf(stockPolicy, cooldown)
			f.run(rig.Options{AgentHCL: fmt.Sprintf(stockAgent, f.AdminToken)})
			return mig
		})
	}
	// Unless its cooldown outlasts a boot, stock multiplies the group by a load
	// that the booting nodes have yet to lower. That is quick, and buys far too much.
	stock, _ := playStock("10s")
	hasty, _ := playStock("1s")
	ours, nodes := play("nomad-demand", func(f *fleet) *fakegce.MIG {
		mig := f.addGroup(fakegce.MIGConfig{Name: "batch", Size: before}, 100, "")
		f.AwaitNodes(f, before)
		f.startAgent()
		return mig
	})
	assert.LessOrEqual(t, 3*ours, stock)
	assert.Less(t, ours, hasty)
	assert.Equal(t, needed, nodes)
}
