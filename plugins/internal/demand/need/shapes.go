package need

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/fit"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/query"
)

const (
	// newestNodes is how many nodes of a variant its shape is learnt from. They
	// show best what the next will be like.
	newestNodes = 20
	// fingerprintTime is how long a new node may take to report its drivers and devices.
	fingerprintTime = 30 * time.Second
	// maxStoredShapes bounds what a damaged record can expand to.
	maxStoredShapes = 8 << 20
)

// shapes is what a group's nodes have looked like.
type shapes struct {
	Pools map[string]*poolShapes

	// smallest and stored are kept until a shape changes.
	smallest *shape
	stored   json.RawMessage
}

type poolShapes struct {
	Revision string
	// After is the index at which the newest node of an earlier revision joined.
	After uint64
	// Variants are by machine type and place. Each outlives its nodes, or else a
	// group would be known only by the zone of the last node to leave.
	Variants map[string]shape
	// Launched are the machine types of the pool's last nodes, and Newest is the
	// index at which the last of those joined.
	Launched []string
	Newest   uint64
}

// launches is false for a machine type that the pool has long stopped giving, as
// after a new version of a template that it follows.
func (p *poolShapes) launches(machineType string) bool {
	return len(p.Launched) < newestNodes || slices.Contains(p.Launched, machineType)
}

// shape is a new node, with its capacity in the group's units.
type shape struct {
	Node   fit.Shape
	Weight int
}

// follow forgets the shapes of pools that are gone or have been redefined.
func (s *shapes) follow(revisions map[string]string, newestNode uint64) {
	if s.Pools == nil {
		s.Pools = map[string]*poolShapes{}
	}
	for name := range s.Pools {
		if _, ok := revisions[name]; !ok {
			delete(s.Pools, name)
			s.changed()
		}
	}
	for name, revision := range revisions {
		switch p := s.Pools[name]; {
		case p == nil:
			s.Pools[name] = &poolShapes{Revision: revision}
		case revision == "" || revision == p.Revision:
			continue
		case p.Revision == "":
			p.Revision = revision
		default:
			*p = poolShapes{Revision: revision, After: newestNode}
		}
		s.changed()
	}
}

func (s *shapes) changed() { s.smallest, s.stored = nil, nil }

// learn takes the members, newest first.
func (s *shapes) learn(members []member) {
	s.noteLaunches(members)
	type variant struct{ pool, machineType, place string }
	newest := map[variant][]member{}
	for _, m := range members {
		v := variant{m.kind.Pool, m.kind.MachineType, m.Place}
		if p := s.Pools[v.pool]; p != nil && m.Joined > p.After && p.launches(v.machineType) {
			if some := newest[v]; len(some) < newestNodes {
				newest[v] = append(some, m)
			}
		}
	}
	for v, some := range newest {
		p, name := s.Pools[v.pool], v.machineType+" "+v.place
		learnt := shape{fit.ShapeOf(bestEquipped(some)...), some[0].kind.Weight}
		// A group whose last node was sick would never again be asked for a sound one.
		for other, sound := range p.Variants {
			if typeOf(other) == v.machineType && equipment(&sound.Node.Equipment) > equipment(&learnt.Node.Equipment) {
				learnt.Node.Drivers, learnt.Node.Devices = sound.Node.Drivers, sound.Node.Devices
			}
		}
		if reflect.DeepEqual(p.Variants[name], learnt) {
			continue
		}
		if p.Variants == nil {
			p.Variants = map[string]shape{}
		}
		// The same type must have changed in the places where no node shows it, too.
		maps.DeleteFunc(p.Variants, func(other string, s shape) bool {
			place, sameType := strings.CutPrefix(other, v.machineType+" ")
			return sameType && newest[variant{v.pool, v.machineType, place}] == nil && outclasses(learnt.Node, s.Node)
		})
		p.Variants[name] = learnt
		s.changed()
	}
}

func typeOf(variant string) string {
	machineType, _, _ := strings.Cut(variant, " ")
	return machineType
}

func (s *shapes) noteLaunches(members []member) {
	for _, m := range slices.Backward(members) {
		p := s.Pools[m.kind.Pool]
		if p == nil || m.Joined <= max(p.After, p.Newest) {
			continue
		}
		p.Launched, p.Newest = append(p.Launched[max(0, len(p.Launched)+1-newestNodes):], m.kind.MachineType), m.Joined
		maps.DeleteFunc(p.Variants, func(name string, _ shape) bool { return !p.launches(typeOf(name)) })
		s.changed()
	}
}

// bestEquipped leaves out a node with a sick driver or device, which would make
// the whole group seem unable to run the work that needs it.
func bestEquipped(members []member) (nodes []*fit.Node) {
	best := 0
	for _, m := range members {
		best = max(best, equipment(&m.Equipment))
	}
	for _, m := range members {
		if equipment(&m.Equipment) == best {
			nodes = append(nodes, m.Node.Node)
		}
	}
	return nodes
}

func equipment(e *fit.Equipment) int {
	items := len(e.Drivers)
	for _, d := range e.Devices {
		items += d.Count
	}
	return items
}

// outclasses reports whether a shape has something of note that the other lacks.
func outclasses(s, other fit.Shape) bool {
	const noise = 1.1
	return equipment(&s.Equipment) > equipment(&other.Equipment) || len(s.Volumes) > len(other.Volumes) ||
		float64(s.Capacity.MemoryMB) > noise*float64(other.Capacity.MemoryMB)
}

// known gives what all the variants offer, if there are any.
func (s *shapes) known() (shape, bool) {
	if s.smallest == nil {
		var all []fit.Shape
		s.smallest = &shape{}
		for _, pool := range slices.Sorted(maps.Keys(s.Pools)) {
			variants := s.Pools[pool].Variants
			for _, name := range slices.Sorted(maps.Keys(variants)) {
				weight := max(1, variants[name].Weight)
				all, s.smallest.Weight = append(all, variants[name].Node), min(cmp.Or(s.smallest.Weight, weight), weight)
			}
		}
		s.smallest.Node = fit.Smallest(all...)
	}
	return *s.smallest, s.smallest.Weight > 0
}

// described is a new node as far as a query and its target block say.
func described(selector query.Selector, size query.Size) shape {
	s := fit.Shape{Described: true, Values: map[string][]string{}}
	s.Capacity = fit.Resources{CPU: size.CPU, MemoryMB: size.Memory, DiskMB: size.Disk}
	for _, pair := range valuesOf(selector) {
		s.Values[pair[0]] = []string{pair[1]}
	}
	for _, name := range slices.Sorted(maps.Keys(size.Devices)) {
		s.Devices = append(s.Devices, fit.DeviceNamed(name, size.Devices[name]))
	}
	return shape{s, 1}
}

// store compresses, since the variants are many and nearly the same.
func (s *shapes) store() json.RawMessage {
	if s.stored == nil {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_ = json.NewEncoder(w).Encode(s) // It is plain data, and a buffer takes any write.
		_ = w.Close()
		s.stored, _ = json.Marshal(packed.Bytes())
	}
	return s.stored
}

// restoreShapes gives none for a damaged record, which costs a round of learning.
func restoreShapes(stored json.RawMessage) shapes {
	var (
		packed []byte
		s      shapes
	)
	if json.Unmarshal(stored, &packed) != nil {
		return shapes{}
	}
	r, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil || json.NewDecoder(io.LimitReader(r, maxStoredShapes)).Decode(&s) != nil {
		return shapes{}
	}
	maps.DeleteFunc(s.Pools, func(_ string, p *poolShapes) bool { return p == nil })
	return s
}
