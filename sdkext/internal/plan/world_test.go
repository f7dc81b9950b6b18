package plan_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/removal"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

const (
	bootTime  = 20 * time.Second
	drainTime = 4 * time.Second
)

// world is the plainest cloud and Nomad that a planner can run against. The
// awkward ones are in cloudtest.
type world struct {
	t      *testing.T
	now    time.Time
	pools  map[string]*pool
	output strings.Builder
	// record is what the ledger would hold.
	record plan.Summary
	stored []byte
	// answer is the planner's last to a Status, and obstacle its last to a Scale.
	answer   plan.AnswerStatus
	obstacle string
}

type pool struct {
	name     string
	size     int
	machines []*machine
	created  int
	// stock is how many more machines it delivers, and cause its error for the rest.
	stock int
	cause refusal.Refusal
	// surplus is how many machines it keeps beyond its size.
	surplus int
}

type machine struct {
	provider.Member
	node    inventory.Node
	joinsAt time.Time
	// emptyAt is set once it has been drained.
	emptyAt time.Time
}

func (p *pool) offering() refusal.Offering { return refusal.Offering{Pool: p.name} }

func (p *pool) fill(now time.Time) {
	for len(p.machines) < p.size+p.surplus {
		p.created++
		id := fmt.Sprint(p.name, p.created)
		m := &machine{Member: provider.Member{ID: id, State: provider.Refused, Weight: 1, Offering: p.offering(), Refusals: refusal.List{p.cause}}}
		if p.stock != 0 {
			p.stock--
			m.State, m.MachineID, m.Refusals, m.joinsAt = provider.Running, id, nil, now.Add(bootTime)
			m.node = inventory.Node{ID: id, Name: id, Identity: provider.Identity{MachineID: id}, InPool: true, Ready: true, Eligible: true}
		}
		p.machines = append(p.machines, m)
	}
}

func (w *world) machine(id string) *machine {
	for _, p := range w.pools {
		if i := slices.IndexFunc(p.machines, func(m *machine) bool { return m.ID == id }); i >= 0 {
			return p.machines[i]
		}
	}
	w.t.Fatalf("no machine is called %s", id)
	return nil
}

func (w *world) nodes() (nodes []inventory.Node) {
	for _, p := range w.pools {
		for _, m := range p.machines {
			if m.State != provider.Running || w.now.Before(m.joinsAt) {
				continue
			}
			if m.node.Draining && !w.now.Before(m.emptyAt) {
				m.node.Draining, m.node.Version = false, m.node.Version+1
			}
			m.node.Selectable = m.node.Ready && !m.node.Draining
			nodes = append(nodes, m.node)
		}
	}
	slices.SortFunc(nodes, func(a, b inventory.Node) int { return strings.Compare(a.ID, b.ID) })
	return nodes
}

func (w *world) work(m *machine) removal.Work {
	a := removal.Allocation{ID: m.ID}
	if !m.emptyAt.IsZero() && !w.now.Before(m.emptyAt) {
		a.Phase = removal.Ended
	}
	return removal.Work{Allocations: []removal.Allocation{a}}
}

func (w *world) print(format string, args ...any) {
	fmt.Fprintf(&w.output, "%s %s\n", w.now.Format("04:05"), fmt.Sprintf(format, args...))
}

func (w *world) Now() time.Time   { return w.now }
func (w *world) Mode() plan.Mode  { return plan.Active }
func (w *world) NewToken() string { return "token" }

func (w *world) Do(step plan.Step) {
	switch step := step.(type) {
	case *plan.ReadNomad:
		step.Reading = inventory.NomadReading{At: w.now, Nodes: w.nodes()}
	case *plan.ReadPools:
		for _, read := range step.Pools {
			read.Reading = inventory.PoolReading{At: w.now, Observation: w.observe(w.pools[read.Name])}
		}
	case *plan.Publish:
		w.publish(step)
	case *plan.AnswerStatus:
		w.answer = *step
	case *plan.AnswerScale:
		w.obstacle = step.Obstacle
	case *plan.Launch:
		w.print("> resize %s to %d", step.Pool, step.Request.Size)
		w.pools[step.Pool].size = step.Request.Size
	case *plan.Remove:
		w.remove(step)
	case *plan.Rank:
		step.Ranked = step.NodeIDs
	case *plan.NodeTasks:
		for _, task := range step.Tasks {
			w.doTask(task)
		}
	case *plan.ReadControls, *plan.ReadChecks, *plan.ReadStrategy, *plan.ReadNeighbours, *plan.ReadNotices, *plan.ReadServices, *plan.Tidy, *plan.CheckRemoval:
	}
}

func (w *world) observe(p *pool) provider.Observation {
	p.fill(w.now)
	seen := provider.Observation{Sized: true, Size: p.size, Offerings: []refusal.Offering{p.offering()}}
	for _, m := range p.machines {
		seen.Members = append(seen.Members, m.Member)
	}
	return seen
}

func (w *world) publish(step *plan.Publish) {
	for _, e := range step.Events {
		line := e.Line()
		if line.Level < event.Info {
			continue
		}
		text := line.Message
		for field := range slices.Chunk(line.Fields, 2) {
			if slices.Contains(shownFields, field[0].(string)) {
				text += fmt.Sprintf(" %s=%v", field...)
			}
		}
		w.print("  %s", text)
	}
	w.record, w.stored = step.Summary, encode(w.t, step.Checkpoint)
}

var shownFields = []string{"pool", "machine", "machines", "class", "condition", "from", "to", "reason"}

func (w *world) remove(step *plan.Remove) {
	p := w.pools[step.Pool]
	var ids []string
	for _, member := range step.Removal.Members {
		// Checked here, so that rewriting a script cannot approve of it.
		if m := w.machine(member.ID); m.State == provider.Running && !w.now.Before(m.joinsAt) {
			require.False(w.t, m.node.Eligible, "%s was ended undrained", m.ID)
			require.Equal(w.t, removal.Ended, w.work(m).Allocations[0].Phase, "%s was ended with work", m.ID)
		}
		ids = append(ids, member.ID)
	}
	w.print("> delete %s", strings.Join(ids, " "))
	p.machines = slices.DeleteFunc(p.machines, func(m *machine) bool { return slices.Contains(ids, m.ID) })
	if p.surplus == 0 {
		p.size = step.Removal.Size
	}
}

func (w *world) doTask(task *removal.Task) {
	m := w.machine(task.NodeID)
	switch n := &m.node; task.Action {
	case removal.Inspect:
		task.Work = w.work(m)
	case removal.Drain:
		w.print("> drain %s", m.ID)
		n.Mark, n.Eligible, n.Draining, n.Version, m.emptyAt = &task.Mark, false, true, n.Version+1, w.now.Add(drainTime)
	case removal.Release:
		w.print("> release %s", m.ID)
		n.Mark, n.Eligible, n.Draining, n.Version, m.emptyAt = nil, true, false, n.Version+1, time.Time{}
	default:
		w.t.Fatalf("unexpected action %d on %s", task.Action, m.ID)
	}
}
