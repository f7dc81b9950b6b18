package fit

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"
)

// ErrUnsure marks the reason why a shape cannot tell whether work fits. Only a
// real node can settle it.
var ErrUnsure = errors.New("only a new node can show")

// suits checks what does not depend on the node's other work. A firm reason
// against goes before a doubt.
func (r *Room) suits(w *Work) error {
	if err := r.equipped(w); err != nil {
		return err
	}
	var doubt error
	judge := func(v verdict, what func() string, name string) error {
		switch {
		case v == no:
			return fmt.Errorf("needs %s, and %s", what(), r.describe(name))
		case v == maybe && doubt == nil:
			doubt = fmt.Errorf("%w whether it meets %s", ErrUnsure, what())
		}
		return nil
	}
	pool := func() string { return fmt.Sprintf("node pool %q", w.pool) }
	if err := judge(r.each(namePool, api.NodePoolDefault, w.inPool), pool, namePool); err != nil {
		return err
	}
	datacenter := func() string { return "datacenter " + strings.Join(w.datacenters, " or ") }
	if err := judge(r.each(nameDatacenter, "", w.inDatacenter), datacenter, nameDatacenter); err != nil {
		return err
	}
	for _, c := range w.constraints {
		if err := judge(c.on(r.values), c.String, c.left.name); err != nil {
			return err
		}
	}
	switch {
	case doubt != nil:
		return doubt
	case r.sizeUnknown():
		return fmt.Errorf("%w how large the group's nodes are", ErrUnsure)
	case r.described && len(w.volumes) > 0:
		return fmt.Errorf("%w whether it has host volume %q", ErrUnsure, w.volumes[0].source)
	default:
		return nil
	}
}

func (w *Work) inPool(pool string) bool { return w.pool == api.NodePoolAll || w.pool == pool }

func (w *Work) inDatacenter(datacenter string) bool {
	return len(w.datacenters) == 0 || slices.ContainsFunc(w.datacenters, func(pattern string) bool { return matchesGlob(pattern, datacenter) })
}

// each applies a test to everything that a name may stand for. Where a
// description is silent, only work that would do with the usual value is sure to fit.
func (r *Room) each(name, usual string, test func(string) bool) (result verdict) {
	for i, v := range r.values.read(name) {
		one := maybe
		switch {
		case v.state == unknown && r.described:
			return max(maybe, verdictOf(test(usual)))
		case v.state == known || v.state == missing:
			one = verdictOf(test(v.text))
		}
		if i == 0 {
			result = one
		}
		result = agree(result, one)
	}
	return result
}

// describe says what the node has for a name. It quotes no value that could be
// secret, since reasons are logged and stored.
func (r *Room) describe(name string) string {
	var texts []string
	for _, v := range r.values.read(name) {
		switch {
		case v.state == fresh:
			return "a new node will have a value of its own"
		case v.state == known && isPublic(name, []string{v.text}):
			texts = append(texts, fmt.Sprintf("%q", v.text))
		case v.state != missing || name == "":
			return "the node has another value"
		}
	}
	if len(texts) == 0 {
		return "the node has no such value"
	}
	return "the node has " + strings.Join(texts, " or ")
}

func (r *Room) equipped(w *Work) error {
	if r.described {
		return nil
	}
	for _, driver := range w.drivers {
		if !slices.Contains(r.has.Drivers, driver) {
			return fmt.Errorf("needs driver %q, which the node lacks or finds unhealthy", driver)
		}
	}
	for _, network := range w.networks {
		if !slices.Contains(r.has.Networks, network) {
			return fmt.Errorf("needs %s, which the node lacks", network)
		}
	}
	for _, volume := range w.volumes {
		switch writable, found := r.has.Volumes[volume.source]; {
		case !found:
			return fmt.Errorf("needs host volume %q, which the node lacks", volume.source)
		case volume.writes && !writable:
			return fmt.Errorf("needs to write to host volume %q, which is read-only on the node", volume.source)
		}
	}
	for _, port := range w.ports {
		if slices.ContainsFunc(r.has.ReservedPorts, func(ports [2]int) bool { return ports[0] <= port && port <= ports[1] }) {
			return fmt.Errorf("needs port %d, which the node reserves", port)
		}
	}
	return nil
}
