package fit

import (
	"maps"
	"slices"
)

// Fork returns a plan that goes on from this one with new machines only. The
// rooms so far are shared, and neither plan may give them more work.
func (p *Plan) Fork() *Plan {
	fork := &Plan{rooms: slices.Clip(p.rooms), spreads: make(map[spread]map[string]int, len(p.spreads))}
	for s, counts := range p.spreads {
		fork.spreads[s] = maps.Clone(counts)
	}
	return fork
}
