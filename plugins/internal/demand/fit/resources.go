package fit

import "github.com/hashicorp/nomad/api"

// Resources is what a node has, or what work takes of it.
type Resources struct {
	// CPU is in MHz.
	CPU int `json:"cpu,omitempty"`
	// Cores are those that can be, or are, reserved whole.
	Cores    int `json:"cores,omitempty"`
	MemoryMB int `json:"memory_mb,omitempty"`
	DiskMB   int `json:"disk_mb,omitempty"`
}

func (r Resources) plus(o Resources) Resources {
	return Resources{r.CPU + o.CPU, r.Cores + o.Cores, r.MemoryMB + o.MemoryMB, r.DiskMB + o.DiskMB}
}

func (r Resources) most(o Resources) Resources {
	return Resources{max(r.CPU, o.CPU), max(r.Cores, o.Cores), max(r.MemoryMB, o.MemoryMB), max(r.DiskMB, o.DiskMB)}
}

func (r Resources) least(o Resources) Resources {
	return Resources{min(r.CPU, o.CPU), min(r.Cores, o.Cores), min(r.MemoryMB, o.MemoryMB), min(r.DiskMB, o.DiskMB)}
}

// phases sums a group's tasks by when they run. An allocation holds enough for
// its largest phase, not for all of them together.
type phases struct {
	sidecars, before, main, after Resources
	// cores is apart, as a core belongs to its task for the allocation's life.
	cores int
}

func (p *phases) add(lifecycle *api.TaskLifecycle, r Resources) {
	p.cores += r.Cores
	// A poststart task counts with the main ones. Nomad 1.6 leaves it out, and
	// so fits more than is planned for.
	phase := &p.main
	switch {
	case lifecycle == nil:
	case lifecycle.Hook == api.TaskLifecycleHookPrestart && lifecycle.Sidecar:
		phase = &p.sidecars
	case lifecycle.Hook == api.TaskLifecycleHookPrestart:
		phase = &p.before
	case lifecycle.Hook == api.TaskLifecycleHookPoststop:
		phase = &p.after
	}
	*phase = phase.plus(r)
}

// total also returns how many of the cores are in use at one time.
func (p *phases) total() (sum Resources, busyCores int) {
	sum = p.before.most(p.main).most(p.after).plus(p.sidecars)
	sum.Cores, busyCores = p.cores, sum.Cores
	return sum, busyCores
}

func valueOf[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}
