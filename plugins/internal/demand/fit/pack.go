package fit

import (
	"cmp"
	"errors"
	"slices"
)

// Packing is what new nodes of one shape can do for waiting work.
type Packing struct {
	// Nodes is how many the work in Packed needs.
	Nodes  int
	Packed []Waiting
	// Unsure is work that only a real node can judge. It is not in Nodes.
	Unsure []Waiting
	Unfit  []Unfit
}

// Unfit is work that no number of new nodes would place.
type Unfit struct {
	Waiting
	Reason string
}

// Pack fills new nodes of a shape, less its system jobs, with waiting work.
func (p *Plan) Pack(waiting []Waiting, s Shape, system []*Work) Packing {
	var (
		packing Packing
		rooms   []*Room
		empty   = p.newNode(s, system)
	)
	for _, item := range inSchedulerOrder(waiting) {
		if err := empty.Check(item.Work); errors.Is(err, ErrUnsure) {
			packing.Unsure = append(packing.Unsure, item)
			continue
		}
		left := item
		for i := 0; left.Count > 0; i++ {
			if i == 0 || i == len(rooms) {
				if err := empty.Check(item.Work); err != nil {
					packing.Unfit = append(packing.Unfit, Unfit{left, err.Error()})
					break
				}
			}
			if i == len(rooms) {
				rooms = append(rooms, empty.clone())
				p.rooms = append(p.rooms, rooms[i])
			}
			left.Count -= p.fill(rooms[i], left)
		}
		if item.Count -= left.Count; item.Count > 0 {
			packing.Packed = append(packing.Packed, item)
		}
	}
	packing.Nodes = len(rooms)
	if outgrows(packing.Packed, empty, len(rooms)) {
		packing.Nodes++
	}
	return packing
}

// outgrows reports whether the work needs more nodes when the smallest goes
// first, which packs worst. Nomad's schedulers race each other for new nodes, so
// jobs of one priority are placed in no certain order. Where the order matters,
// one more node usually saves a second round of launches; more seldom would.
func outgrows(packed []Waiting, empty *Room, nodes int) bool {
	if len(packed) < 2 {
		return false
	}
	share := func(item Waiting) float64 {
		needs, has := empty.needs(item.Work), empty.has.Capacity
		return max(float64(needs.CPU)/float64(has.CPU), float64(needs.MemoryMB)/float64(has.MemoryMB))
	}
	var rooms []*Room
	for _, item := range slices.SortedStableFunc(slices.Values(packed), func(a, b Waiting) int {
		return cmp.Or(cmp.Compare(b.Work.Priority, a.Work.Priority), cmp.Compare(share(a), share(b)))
	}) {
		for i := 0; item.Count > 0; i++ {
			if i == nodes {
				return true
			}
			if i == len(rooms) {
				rooms = append(rooms, empty.clone())
			}
			for ; item.Count > 0 && rooms[i].lacks(item.Work).what == nothing; item.Count-- {
				rooms[i].add(item.Work)
			}
		}
	}
	return false
}
