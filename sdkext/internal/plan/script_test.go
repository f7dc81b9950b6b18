package plan_test

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/goal"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

const interval = 10 * time.Second

// TestScripts plays each file of testdata. A file is a series of commands, each
// followed by "----" and what the planner does: calls marked with ">", and its
// log. Run with -rewrite to fill that in.
//
//	pool NAME [size=N] [priority=N] [min=N] [max=N]   add a pool of joined machines
//	stock POOL N [class=C]     the pool delivers N more machines, or any for -1
//	surplus POOL N             the pool keeps N machines beyond its size
//	resize POOL N              someone else sets its size
//	node ID cordoned|down|ready
//	scale N                    one call of Scale
//	run DURATION [demand=N]    the agent evaluates every 10 s, and asks for any demand
//	restart                    a new process takes over from the checkpoint
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		s := &script{world: world{t: t, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), pools: map[string]*pool{}}}
		s.config = plan.Config{
			Backoff: refusal.Backoff{Initial: 15 * time.Second, Max: 2 * time.Minute}, WaitForJoin: true,
			LaunchTimeout: 10 * time.Minute, GoalTTL: 30 * time.Minute,
		}
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			s.t = t
			s.output.Reset()
			s.command(d)
			return s.output.String()
		})
	})
}

type script struct {
	world
	config plan.Config
	group  *plan.Group
	// pollAt is when the planner has asked for its next pass, if it has.
	pollAt time.Time
}

func (s *script) command(d *datadriven.TestData) {
	word := func(i int) string { return d.CmdArgs[i].Key }
	number := func(i int) int {
		n, err := strconv.Atoi(word(i))
		require.NoError(s.t, err)
		return n
	}
	option := func(key string, fallback int) int {
		if d.HasArg(key) {
			d.ScanArgs(s.t, key, &fallback)
		}
		return fallback
	}
	switch d.Cmd {
	case "pool":
		p := &pool{name: word(0), size: option("size", 0), stock: -1}
		p.fill(s.now.Add(-bootTime))
		s.pools[p.name] = p
		s.config.Pools = append(s.config.Pools, inventory.PoolConfig{
			Name: p.name, ID: p.name, Priority: option("priority", 1), Min: option("min", 0), Max: option("max", inventory.Unlimited),
		})
	case "stock":
		class := string(refusal.Capacity)
		if d.HasArg("class") {
			d.ScanArgs(s.t, "class", &class)
		}
		s.pools[word(0)].stock, s.pools[word(0)].cause = number(1), refusal.Refusal{Class: refusal.Class(class)}
	case "surplus":
		s.pools[word(0)].surplus = number(1)
	case "resize":
		s.pools[word(0)].size = number(1)
	case "node":
		n := &s.machine(word(0)).node
		n.Eligible, n.Down, n.Ready, n.Version = word(1) != "cordoned", word(1) == "down", word(1) != "down", n.Version+1
	case "scale":
		s.pass(plan.Trigger{Demand: &goal.Demand{Count: number(0)}})
		if s.obstacle != "" {
			s.print("no-op: %s", s.obstacle)
		}
	case "run":
		span, err := time.ParseDuration(word(0))
		require.NoError(s.t, err)
		s.run(span, option("demand", -1))
	case "restart":
		var checkpoint plan.Checkpoint
		require.NoError(s.t, json.Unmarshal(s.stored, &checkpoint))
		s.group = plan.New(s.config, noJitter)
		s.group.Restore(s.now, checkpoint, s.record.Holds)
	default:
		s.t.Fatalf("unknown command %q", d.Cmd)
	}
}

func noJitter() float64 { return 0 }

func (s *script) pass(trigger plan.Trigger) {
	if s.group == nil {
		s.group = plan.New(s.config, noJitter)
		s.group.Pass(&s.world, plan.Trigger{Status: true})
	}
	s.pollAt = time.Time{}
	if wait := s.group.Pass(&s.world, trigger); wait > 0 {
		s.pollAt = s.now.Add(wait)
	}
}

func (s *script) run(span time.Duration, demand int) {
	if s.group == nil {
		s.pass(plan.Trigger{})
	}
	for end := s.now.Add(span); s.now.Before(end); {
		s.now = s.now.Add(time.Second)
		if s.now.Equal(s.now.Truncate(interval)) {
			s.pass(plan.Trigger{Status: true, Interval: interval})
			if s.answer.Ready && demand >= 0 && demand != s.answer.Count {
				s.pass(plan.Trigger{Demand: &goal.Demand{Count: demand}})
			}
		} else if !s.pollAt.IsZero() && !s.now.Before(s.pollAt) {
			s.pass(plan.Trigger{})
		}
	}
	s.print("%s", strings.TrimSpace(fmt.Sprintf("goal=%d count=%d joined=%d %s", s.record.Goal, s.record.Count, s.record.Joined, s.record.NotReady)))
}

func encode(t *testing.T, checkpoint *plan.Checkpoint) []byte {
	stored, err := json.Marshal(checkpoint)
	require.NoError(t, err)
	return stored
}
