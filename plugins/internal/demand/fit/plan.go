package fit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/nomad/api"
)

// Waiting is a number of allocations that have no node.
type Waiting struct {
	Work  *Work
	Count int
}

// Plan is one attempt to find room for waiting work. The zero value is ready
// for use, by one goroutine. Add every node before placing anything, since
// distinct_property counts allocations across the cluster.
type Plan struct {
	rooms []*Room
	// spreads counts, for each distinct_property in use, allocations by value.
	spreads map[spread]map[string]int
}

type spread struct {
	owner owner
	name  string
	scope scope
}

// Node adds a node with the allocations that have not ended on it. It keeps the
// slice and does not change it.
func (p *Plan) Node(n *Node, allocs []Alloc) *Room {
	r := &Room{plan: p, has: &n.Equipment, values: n, node: n, running: allocs, devices: make([]int, len(n.Devices))}
	for i := range allocs {
		r.hold(&allocs[i])
	}
	p.rooms = append(p.rooms, r)
	return r
}

// Coming adds a machine that is on its way, with those of the system jobs that
// will run on it. A sysbatch job soon gives its room back, and takes none.
func (p *Plan) Coming(s Shape, system []*Work) *Room {
	r := p.newNode(s, system)
	p.rooms = append(p.rooms, r)
	return r
}

func (p *Plan) newNode(s Shape, system []*Work) *Room {
	r := &Room{plan: p, has: &s.Equipment, values: &s, described: s.Described, devices: make([]int, len(s.Devices))}
	for _, w := range system {
		if w.Type != api.JobTypeSysbatch && r.mayRun(w) && r.lacks(w).what == nothing {
			r.add(w)
		}
	}
	return r
}

func (r *Room) mayRun(w *Work) bool {
	err := r.suits(w)
	return err == nil || errors.Is(err, ErrUnsure)
}

// Place gives waiting work to the first of the rooms that it fits, and returns
// what is left. Work that a coming machine may or may not suit waits for it.
func (p *Plan) Place(waiting []Waiting, rooms []*Room) (left []Waiting) {
	for _, item := range inSchedulerOrder(waiting) {
		suited := map[uint64]bool{}
		for _, r := range rooms {
			if item.Count == 0 {
				break
			}
			if r.lacksSpace(r.needs(item.Work)) == nothing && r.suitedTo(item.Work, suited) {
				item.Count -= p.fill(r, item)
			}
		}
		if item.Count > 0 {
			left = append(left, item)
		}
	}
	return left
}

// suitedTo is mayRun, asked once for each kind of node.
func (r *Room) suitedTo(w *Work, byKind map[uint64]bool) bool {
	if r.node == nil || w.perNode {
		return r.mayRun(w)
	}
	suited, asked := byKind[r.node.kind]
	if !asked {
		suited = r.mayRun(w)
		byKind[r.node.kind] = suited
	}
	return suited
}

// fill gives a room that suits the work as much of it as fits.
func (p *Plan) fill(r *Room, item Waiting) (n int) {
	w := item.Work
	for ; n < item.Count && r.lacks(w).what == nothing && p.withinLimits(w, r) == nil; n++ {
		r.add(w)
		r.placed++
		for s, counts := range p.spreads {
			if s.scope.covers(s.owner, w.owner) {
				counts[r.leastUsed(s.name, counts)]++
			}
		}
	}
	return n
}

// inSchedulerOrder sorts as Nomad takes blocked work: by priority, then age.
func inSchedulerOrder(waiting []Waiting) []Waiting {
	sorted := slices.DeleteFunc(slices.Clone(waiting), func(item Waiting) bool { return item.Count <= 0 })
	slices.SortStableFunc(sorted, func(a, b Waiting) int {
		return cmp.Or(cmp.Compare(b.Work.Priority, a.Work.Priority), cmp.Compare(a.Work.submitted, b.Work.submitted))
	})
	return sorted
}

// withinLimits checks distinct_property.
func (p *Plan) withinLimits(w *Work, r *Room) error {
	for _, limit := range w.limits {
		var taken int
		switch first := r.values.read(limit.name)[0].state; {
		case first == missing:
			return fmt.Errorf("needs distinct values of ${%s}, which the node lacks", limit.name)
		case (first == known || first == digested) && !isUnique(limit.name):
			counts := p.spreadOf(spread{w.owner, limit.name, limit.scope})
			taken = counts[r.leastUsed(limit.name, counts)]
		default:
			// The value is taken to be the node's alone.
			taken = r.count(w.owner, limit.scope)
		}
		if taken >= limit.most {
			return fmt.Errorf("allows %d for each value of ${%s}, and the node's value has that many", limit.most, limit.name)
		}
	}
	return nil
}

func (p *Plan) spreadOf(s spread) map[string]int {
	if counts, found := p.spreads[s]; found {
		return counts
	}
	counts := map[string]int{}
	for _, r := range p.rooms {
		for range r.count(s.owner, s.scope) {
			counts[r.leastUsed(s.name, counts)]++
		}
	}
	if p.spreads == nil {
		p.spreads = map[spread]map[string]int{}
	}
	p.spreads[s] = counts
	return counts
}

// leastUsed returns the room's value for a name, as a digest so that stored
// shapes compare with nodes. Of several it takes the one with the fewest
// allocations, as a cloud spreads machines over its zones.
func (r *Room) leastUsed(name string, counts map[string]int) (least string) {
	for _, v := range r.values.read(name) {
		if v.state == known {
			v = value{digested, digest(v.text)}
		}
		if v.state == digested && (least == "" || counts[v.text] < counts[least]) {
			least = v.text
		}
	}
	return least
}
