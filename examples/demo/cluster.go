package main

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/rig"
)

const (
	class       = "batch"
	demandQuery = "nodes_needed"
	logTail     = 15
)

var batchNode = cloudtest.NodeConfig{Class: class}

// cluster is a fake world and the agent that scales it.
type cluster struct {
	*rig.Rig
	world *cloudtest.World

	mu   sync.Mutex
	harm []error
}

func newCluster() *cluster {
	c := &cluster{}
	c.world = cloudtest.New(c, cloudtest.Config{Delays: cloudtest.Delays{
		Create: time.Second, Retry: 10 * time.Second, Join: 2 * time.Second,
		Drain: 2 * time.Second, AllocStop: time.Second / 2, Delete: time.Second, NodeDown: time.Second,
	}})
	return c
}

// Errorf is how the world reports a machine that died with work on it.
func (c *cluster) Errorf(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.harm = append(c.harm, fmt.Errorf(format, args...))
}

func (c *cluster) start(opts rig.Options, demand int) (err error) {
	opts.World, opts.Metrics = c.world, map[string]float64{demandQuery: float64(demand)}
	if c.Rig, err = rig.Start(opts); err != nil {
		return err
	}
	return c.AwaitPolicies(len(opts.Policies))
}

// finish stops the agent, and adds any harm and the end of the log to the story's outcome.
func (c *cluster) finish(outcome *error) {
	if c.Rig == nil {
		return
	}
	closing := c.Close()
	c.mu.Lock()
	defer c.mu.Unlock()
	if *outcome = errors.Join(*outcome, errors.Join(c.harm...), closing); *outcome != nil {
		lines := strings.SplitAfter(c.Log.String(), "\n")
		*outcome = fmt.Errorf("%w\nThe agent's log ends:\n%s", *outcome, strings.Join(lines[max(0, len(lines)-logTail):], ""))
	}
}

func (c *cluster) nodes() int { return fakenomad.In(c.world).Schedulable(class) }

func (c *cluster) machines(match func(cloudtest.Machine) bool) int {
	n := 0
	for _, m := range c.world.Machines() {
		if match(m) {
			n++
		}
	}
	return n
}

// settledAt is true once exactly n machines run, and all of them take work.
func (c *cluster) settledAt(n int) func() bool {
	return func() bool { return c.nodes() == n && len(c.world.Machines()) == n }
}

func (c *cluster) logged(parts ...string) func() bool {
	return func() bool { return c.Log.Count(parts...) > 0 }
}

// ticked is true after n more evaluations, whether or not the target was ready.
func (c *cluster) ticked(n int) func() bool {
	log := c.Log.FromNow()
	return func() bool { return log.Count(rig.Evaluated)+log.Count(rig.NotReady) >= n }
}

// readiness is what the target last told the agent.
func (c *cluster) readiness() string {
	entries := c.Log.Entries()
	for i := len(entries) - 1; i >= 0; i-- {
		switch entries[i].Message {
		case rig.Evaluated:
			return "ready"
		case rig.NotReady:
			return "not ready"
		}
	}
	return ""
}

func awareCheck(group string, extra rig.Keys) []rig.Check {
	config := rig.Keys{"capacity_group": group, "mode": "pass-through"}.With(extra)
	return []rig.Check{{Query: demandQuery, Strategy: "capacity-aware", Config: config}}
}
