package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/removal"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/replacement"
)

const pausedByOperator = "an operator has paused the group"

// ReadControls gives what operators have told the group.
type ReadControls struct {
	Paused bool
	// PausedPools are names.
	PausedPools []string
	// Commands are those that have yet to be answered.
	Commands []*Command
}

func (*ReadControls) isStep() {}

// Command is a retry or a replace. It stays unanswered while the group cannot be read.
type Command struct {
	Retry bool
	// Replace names nodes or machines.
	Replace []string

	Answer  string
	Refused bool
}

// obeyPauses comes before any reading, which would otherwise move removals on.
func (p *pass) obeyPauses(c *ReadControls) {
	if p.inventory.Paused && !c.Paused {
		p.goal.AwaitConfirmation()
	}
	p.inventory.Paused = c.Paused
	for _, pool := range p.inventory.Pools {
		pool.Paused = slices.Contains(c.PausedPools, pool.Name)
	}
}

func (p *pass) obeyCommands(commands []*Command) {
	if p.host.Mode() != Active || p.inventory.Unreadable() != "" {
		return
	}
	for _, c := range commands {
		if c.Retry {
			c.Answer = retry(p.host.Now(), p.Group)
		} else if answer, err := replace(p.host.Now(), p.Group, c.Replace); err != nil {
			c.Answer, c.Refused = err.Error(), true
		} else {
			c.Answer = answer
		}
		if p.inventory.Paused && !c.Refused {
			c.Answer += "; nothing happens until the group is resumed"
		}
	}
}

// retry ends every wait that is there to spare the cloud or the group a repeat.
func retry(now time.Time, g *Group) string {
	done := []string{"ended " + counted(g.holds.EndAll(now), "hold")}
	if replacement.Retry(g.replacements) {
		done = append(done, "replacing machines again")
	}
	if removal.Retry(g.removals) {
		done = append(done, "trying removals again")
	}
	if machines := g.inventory.Dead.TakeForDead(now); machines > 0 {
		done = append(done, "node_down_timeout now applies to "+counted(machines, "machine")+" that looked partitioned")
	}
	return strings.Join(done, "; ")
}

// replace takes all of the machines or none.
func replace(now time.Time, g *Group, names []string) (string, error) {
	var members []*inventory.Member
	for _, name := range names {
		m, err := inventory.FindMachine(g.inventory, name)
		if err != nil {
			return "", err
		}
		if why := m.WhyProtected(); why != "" {
			return "", fmt.Errorf("%s is never removed: %s", name, why)
		}
		if !slices.Contains(members, m) {
			members = append(members, m)
		}
	}

	ways := map[inventory.Retirement]int{}
	for _, m := range members {
		ways[g.inventory.Named.Add(now, m)]++
	}
	g.replacements.Follow(now, g.goal.Count)
	var answer []string
	for way, text := range []string{
		inventory.Replace:   "will be replaced",
		inventory.Drain:     "will be drained and ended, with no replacement first",
		inventory.Terminate: "will be ended without a drain, for lack of a live node",
	} {
		if n := ways[inventory.Retirement(way)]; n > 0 {
			answer = append(answer, counted(n, "machine")+" "+text)
		}
	}
	if g.replacements.Stop != nil && ways[inventory.Replace] > 0 {
		answer = append(answer, "but the rollout has stopped, and needs a retry")
	}
	return strings.Join(answer, "; "), nil
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
