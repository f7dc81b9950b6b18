package fit

import (
	"maps"
	"slices"
	"strings"
)

// mostValues bounds how many values a shape keeps for one name.
const mostValues = 8

// Shape is what can be counted on in a group's next node. Its JSON is meant to
// be stored, and hides values that could be secret.
type Shape struct {
	Equipment
	// Values lists what each name, as in [Node.Value], may turn out to be. An
	// empty list means that it is set, to something that cannot be foreseen.
	Values map[string][]string `json:"values,omitempty"`
	// Digests stands in for Values that were hidden when the shape was stored.
	Digests map[string][]string `json:"digests,omitempty"`
	// Optional are the names that some of the nodes lack.
	Optional []string `json:"optional,omitempty"`
	// Described marks a shape that an operator wrote. It is presumed to have the
	// drivers and attributes that work asks for, and no device that it leaves out.
	Described bool `json:"described,omitempty"`
}

// Shape describes another node like this one.
func (n *Node) Shape() Shape {
	s := Shape{Equipment: n.Equipment, Values: make(map[string][]string, len(n.values))}
	for _, v := range n.values {
		// Names tend to follow a pattern, which a regexp constraint may ask for.
		if name := v.name.Value(); !isUnique(name) || name == nameNode || name == nameHost {
			s.Values[name] = []string{v.value.Value()}
		} else {
			s.Values[name] = []string{}
		}
	}
	s.Devices = slices.Clone(s.Devices)
	for i := range s.Devices {
		s.Devices[i].ids = nil
	}
	s.Volumes = maps.Clone(s.Volumes)
	for _, name := range n.created {
		delete(s.Volumes, name)
	}
	return s
}

// ShapeOf is the smallest of the nodes' shapes. It is cheap for many like nodes.
func ShapeOf(nodes ...*Node) Shape {
	// The first and the last name of each kind stand for all, so that the order
	// of the nodes does not change the shape.
	ends := map[uint64][2]*Node{}
	name := func(n *Node) string { text, _ := n.Value(nameNode); return text }
	for _, n := range nodes {
		pair, seen := ends[n.kind]
		if !seen || name(n) < name(pair[0]) {
			pair[0] = n
		}
		if !seen || name(n) > name(pair[1]) {
			pair[1] = n
		}
		ends[n.kind] = pair
	}
	var shapes []Shape
	for _, kind := range slices.Sorted(maps.Keys(ends)) {
		shapes = append(shapes, ends[kind][0].Shape(), ends[kind][1].Shape())
	}
	s := Smallest(shapes...)
	for _, n := range nodes {
		s.Capacity = s.Capacity.least(n.Capacity)
	}
	return s
}

// Smallest returns what all of the shapes offer. Shapes that were seen overrule
// described ones, and with no shape at all nothing is known.
func Smallest(shapes ...Shape) Shape {
	if seen := slices.DeleteFunc(slices.Clone(shapes), func(s Shape) bool { return s.Described }); len(seen) > 0 {
		shapes = seen
	}
	if len(shapes) == 0 {
		return Shape{Described: true}
	}
	smallest := shapes[0]
	for _, s := range shapes[1:] {
		smallest = smallest.meet(s)
	}
	return smallest
}

func (s Shape) meet(o Shape) Shape {
	m := Shape{Equipment: s.common(o.Equipment), Described: s.Described, Values: union(s.Values, o.Values), Digests: union(s.Digests, o.Digests)}
	m.Optional = slices.Concat(s.Optional, o.Optional)
	for _, names := range []map[string][]string{m.Values, m.Digests} {
		for name := range names {
			if !s.has(name) || !o.has(name) {
				m.Optional = append(m.Optional, name)
			}
		}
	}
	m.Optional = sortedSet(m.Optional)
	return m
}

func (s Shape) has(name string) bool {
	_, plain := s.Values[name]
	_, hidden := s.Digests[name]
	return plain || hidden
}

func union(a, b map[string][]string) map[string][]string {
	if len(a) == 0 {
		return b
	}
	all := maps.Clone(a)
	for name, more := range b {
		some, both := all[name]
		merged := sortedSet(slices.Concat(some, more))
		switch {
		case both && len(some) == 0 || len(more) == 0:
			merged = []string{}
		case isUnique(name) && len(merged) > 2:
			merged = []string{merged[0], merged[len(merged)-1]}
		case len(merged) > mostValues && name != nameDatacenter:
			merged = []string{}
		}
		all[name] = merged
	}
	return all
}

func sortedSet(items []string) []string {
	slices.Sort(items)
	return slices.Compact(items)
}

func (e Equipment) common(o Equipment) Equipment {
	c := Equipment{
		Capacity:      e.Capacity.least(o.Capacity),
		CoreMHz:       min(e.CoreMHz, o.CoreMHz),
		MaxAllocs:     min(e.MaxAllocs, o.MaxAllocs),
		Drivers:       intersection(e.Drivers, o.Drivers),
		Networks:      intersection(e.Networks, o.Networks),
		ReservedPorts: slices.Clone(e.ReservedPorts),
	}
	if c.MaxAllocs == 0 {
		c.MaxAllocs = max(e.MaxAllocs, o.MaxAllocs)
	}
	for _, ports := range o.ReservedPorts {
		if !slices.Contains(c.ReservedPorts, ports) {
			c.ReservedPorts = append(c.ReservedPorts, ports)
		}
	}
	for name, writable := range e.Volumes {
		if alsoWritable, both := o.Volumes[name]; both {
			if c.Volumes == nil {
				c.Volumes = map[string]bool{}
			}
			c.Volumes[name] = writable && alsoWritable
		}
	}
	c.Devices = commonDevices(e.Devices, o.Devices)
	return c
}

// commonDevices pairs devices of one model, and then of one vendor and type:
// a pool with two models of GPU still has a GPU in every node.
func commonDevices(ours, theirs []Device) (common []Device) {
	theirs = slices.Clone(theirs)
	for _, d := range ours {
		i := slices.IndexFunc(theirs, func(o Device) bool { return o.is(d) })
		if i < 0 {
			i = slices.IndexFunc(theirs, func(o Device) bool { return o.Vendor == d.Vendor && o.Type == d.Type })
		}
		if i < 0 {
			continue
		}
		o := theirs[i]
		theirs = slices.Delete(theirs, i, i+1)
		if d.Model != o.Model {
			d.Model = severalModels
		}
		d.Count, d.Attributes = min(d.Count, o.Count), commonAttributes(d.Attributes, o.Attributes)
		common = append(common, d)
	}
	return common
}

// severalModels is a model that no job names.
const severalModels = "(several)"

func commonAttributes(ours, theirs map[string]string) map[string]string {
	common := map[string]string{}
	for name, text := range ours {
		switch other, both := theirs[name]; {
		case !both:
		case text == other || isNumber(text) && quantityTest("<", other)(text):
			common[name] = text
		case isNumber(text) && quantityTest(">=", other)(text):
			common[name] = other
		}
	}
	return common
}

func isNumber(text string) bool {
	_, ok := quantityOf(text)
	return ok
}

func intersection(a, b []string) (both []string) {
	for _, item := range a {
		if slices.Contains(b, item) {
			both = append(both, item)
		}
	}
	return both
}

func (s Shape) read(name string) (values []value) {
	texts, plain := s.Values[name]
	digests, hidden := s.Digests[name]
	for _, text := range texts {
		values = append(values, value{known, text})
	}
	for _, text := range digests {
		values = append(values, value{digested, text})
	}
	if plain && len(texts) == 0 || hidden && len(digests) == 0 {
		values = append(values, value{state: unknown})
	}
	switch {
	case isUnique(name) && s.Described && len(values) == 0:
		return []value{{state: fresh}}
	case isUnique(name):
		for i := range values {
			values[i].state = fresh
		}
	case s.Described && len(values) == 0 && strings.HasPrefix(name, "attr."):
		return []value{{state: presumed}} // Nomad adds such constraints to most jobs.
	case s.Described && len(values) == 0:
		return []value{{state: unknown}, {state: missing}}
	}
	if len(values) == 0 || slices.Contains(s.Optional, name) {
		values = append(values, value{state: missing})
	}
	return values
}

// Check returns nil if a new node, once it runs its system jobs, has room for
// one allocation of the work. Otherwise the error says why not.
func (s Shape) Check(w *Work, system []*Work) error {
	return new(Plan).Coming(s, system).Check(w)
}
