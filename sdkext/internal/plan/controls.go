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

// Command is a retry or a replace. It stays unanswered while the group cannot be read.
type Command struct {
	Retry bool
	// Replace names nodes or machines.
	Replace []string
	// At is when it was sent, which may be long ago. Its sender has judged only
	// the nodes that were down by then.
	At time.Time

	Answer  string
	Refused bool
}

// obeyPauses comes before any reading, which would otherwise move removals on.
func (p *pass) obeyPauses(c *ReadControls) {
	if p.inventory.Paused && !c.Paused {
		p.goal.AwaitConfirmation()
	}
	if p.inventory.Paused = c.Paused; c.Paused {
		// The agent's silence now says nothing of its checks, and it asks for no count.
		p.unshrunk, p.unasked = unshrunk{}, unasked{}
	}
	for _, pool := range p.inventory.Pools {
		pool.Paused = slices.Contains(c.PausedPools, pool.Name)
	}
}

func (p *pass) obeyCommands(commands []*Command) {
	if p.host.Mode() != Active || p.inventory.Unreadable() != "" {
		return
	}
	for _, c := range commands {
		now := p.host.Now()
		if c.At = inventory.Past(now, c.At); c.Retry {
			c.Answer = retry(now, p.Group, c.At)
		} else if answer, err := replace(now, p.Group, c); err != nil {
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
func retry(now time.Time, g *Group, sentAt time.Time) string {
	holds := g.holds.EndAll(now)
	done := []string{"ended " + counted(holds, "hold")}
	if replacement.Retry(g.replacements) {
		done = append(done, "replacing machines again")
	}
	if removal.Retry(g.removals) {
		done = append(done, "trying removals again")
	}
	// Making up for a partition is just what runs into a quota, and whoever
	// answers that alert has not chosen to lose the work of the machines.
	if holds == 0 && len(done) == 1 {
		if machines := g.inventory.Dead.TakeForDead(sentAt); machines > 0 {
			done = append(done, "node_down_timeout now applies to "+counted(machines, "machine")+" that looked partitioned")
		}
	}
	if len(g.inventory.Dead.Conditions()) > 0 {
		done = append(done, "machines that look partitioned are kept: if they are dead, use replace, or retry when there is nothing else to retry")
	}
	return strings.Join(done, "; ")
}

// replace takes all of the machines or none.
func replace(now time.Time, g *Group, c *Command) (string, error) {
	var members []*inventory.Member
	for _, name := range c.Replace {
		m, err := inventory.FindMachine(g.inventory, name)
		if err != nil {
			return "", err
		}
		if why := m.WhyProtected(); why != "" {
			return "", fmt.Errorf("%s is never removed: %s", name, why)
		}
		if m.JoinedElsewhere() {
			return "", fmt.Errorf("%s cannot be drained: %s", name, inventory.OutsidePolicy)
		}
		if !slices.Contains(members, m) {
			members = append(members, m)
		}
	}

	ways := map[inventory.Retirement]int{}
	for _, m := range members {
		ways[g.inventory.Named.Add(now, c.At, m)]++
	}
	g.replacements.Follow(now, g.goal.Count)
	var answer []string
	for way, text := range []string{
		inventory.Replace:   "will be replaced",
		inventory.Drain:     "will be drained and ended, with no replacement first",
		inventory.Terminate: "will be ended without a drain, for lack of a live node",
		inventory.Wait:      "with no live node will be kept, since it may have had one when the command was sent; run replace again to end it without a drain",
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
