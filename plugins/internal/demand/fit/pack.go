package fit

import "errors"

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
	return packing
}
