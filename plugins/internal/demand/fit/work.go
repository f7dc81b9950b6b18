package fit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unique"

	"github.com/hashicorp/nomad/api"
)

// Work is what one allocation of a task group asks of a node.
type Work struct {
	Namespace, Job, Group string
	// Type is the job's: service, batch, system or sysbatch.
	Type     string
	Priority int
	// Needs leaves out the MHz of reserved cores, which depend on the node.
	Needs Resources
	// Unjudged names something that it needs and that no node shows, such as a
	// CSI volume. The work may fit here and still not be placed.
	Unjudged string

	owner       owner
	submitted   uint64
	busyCores   int
	datacenters []string
	pool        string
	drivers     []string
	networks    []string
	volumes     []volumeRequest
	ports       []int
	devices     []deviceRequest
	constraints []constraint
	// perNode is set if a constraint reads a value that like nodes do not share.
	perNode bool
	// apart and limits are distinct_hosts and distinct_property.
	apart  scope
	limits []propertyLimit
}

// owner is a task group, in a form that is cheap to keep and to compare.
type owner struct {
	job   unique.Handle[[2]string]
	group unique.Handle[string]
}

func ownerOf(namespace, job, group string) owner {
	return owner{unique.Make([2]string{cmp.Or(namespace, api.DefaultNamespace), job}), unique.Make(group)}
}

// scope says which allocations count against a distinct_ constraint.
type scope uint8

const (
	noScope scope = iota
	groupScope
	jobScope
)

func (s scope) covers(a, b owner) bool {
	return s == jobScope && a.job == b.job || s == groupScope && a == b
}

type propertyLimit struct {
	name  string
	most  int
	scope scope
}

type volumeRequest struct {
	source string
	writes bool
}

// WorkOf returns the work of each of a job's task groups, in the job's order.
// The job must come from a server, which fills in defaults and adds the
// constraints that services, Vault and signals imply.
func WorkOf(job *api.Job) []*Work {
	all := make([]*Work, 0, len(job.TaskGroups))
	for _, group := range job.TaskGroups {
		w := &Work{
			Namespace:   cmp.Or(valueOf(job.Namespace), api.DefaultNamespace),
			Job:         valueOf(job.ID),
			Group:       valueOf(group.Name),
			Type:        cmp.Or(valueOf(job.Type), api.JobTypeService),
			Priority:    valueOf(job.Priority),
			submitted:   valueOf(job.JobModifyIndex),
			datacenters: slices.Clone(job.Datacenters),
			pool:        cmp.Or(valueOf(job.NodePool), api.NodePoolDefault),
		}
		w.owner = ownerOf(w.Namespace, w.Job, w.Group)
		w.constrain(job.Constraints, jobScope)
		w.constrain(group.Constraints, groupScope)
		w.connect(group.Networks)
		w.mount(group.Volumes)
		w.run(group.Tasks)
		w.Needs.DiskMB = valueOf(valueOf(group.EphemeralDisk).SizeMB)
		all = append(all, w)
	}
	return all
}

// String names the task group as namespace/job.group.
func (w *Work) String() string { return w.Namespace + "/" + w.Job + "." + w.Group }

// NeedsDevice reports whether any task asks for a device.
func (w *Work) NeedsDevice() bool { return len(w.devices) > 0 }

func (w *Work) run(tasks []*api.Task) {
	var sum phases
	for _, task := range tasks {
		if !slices.Contains(w.drivers, task.Driver) {
			w.drivers = append(w.drivers, task.Driver)
		}
		w.constrain(task.Constraints, noScope)
		asked := valueOf(task.Resources)
		needs := Resources{Cores: valueOf(asked.Cores), MemoryMB: valueOf(asked.MemoryMB) + valueOf(asked.SecretsMB)}
		if needs.Cores == 0 {
			needs.CPU = valueOf(asked.CPU)
		}
		sum.add(task.Lifecycle, needs)
		w.connect(asked.Networks)
		for _, device := range asked.Devices {
			w.devices = append(w.devices, deviceRequestOf(device))
		}
		if asked.NUMA != nil && asked.NUMA.Affinity == "require" {
			w.Unjudged = "cores on one NUMA node"
		}
	}
	w.Needs, w.busyCores = sum.total()
}

func (w *Work) constrain(constraints []*api.Constraint, s scope) {
	for _, c := range constraints {
		switch c.Operand {
		case api.ConstraintDistinctHosts:
			if on, err := strconv.ParseBool(c.RTarget); on || err != nil {
				w.apart = max(w.apart, s)
			}
		case api.ConstraintDistinctProperty:
			most, err := strconv.Atoi(c.RTarget)
			if err != nil {
				most = 1
			}
			w.limits = append(w.limits, propertyLimit{operandOf(c.LTarget).name, most, s})
		default:
			parsed := constraintOf(c)
			w.constraints = append(w.constraints, parsed)
			w.perNode = w.perNode || isUnique(parsed.left.name) || isUnique(parsed.right.name)
		}
	}
}

func (w *Work) connect(networks []*api.NetworkResource) {
	for _, network := range networks {
		if network.Mode == "bridge" || strings.HasPrefix(network.Mode, "cni/") {
			w.networks = append(w.networks, networkMode(network.Mode))
		}
		for _, port := range slices.Concat(network.ReservedPorts, network.DynamicPorts) {
			switch {
			case strings.Contains(port.HostNetwork, "${"):
				w.Unjudged = fmt.Sprintf("host network %q", port.HostNetwork)
			case port.HostNetwork != "" && port.HostNetwork != "default":
				w.networks = append(w.networks, hostNetwork(port.HostNetwork))
			}
		}
		for _, port := range network.ReservedPorts {
			if !port.IgnoreCollision {
				w.ports = append(w.ports, port.Value)
			}
		}
	}
}

func (w *Work) mount(volumes map[string]*api.VolumeRequest) {
	for _, name := range slices.Sorted(maps.Keys(volumes)) {
		switch v := volumes[name]; {
		case v.Type == "csi":
			w.Unjudged = fmt.Sprintf("CSI volume %q", v.Source)
		case v.PerAlloc:
			w.Unjudged = fmt.Sprintf("a host volume %q for each allocation", v.Source)
		default:
			w.volumes = append(w.volumes, volumeRequest{v.Source, !v.ReadOnly})
			if v.Sticky {
				w.Unjudged = fmt.Sprintf("sticky host volume %q", v.Source)
			}
		}
	}
}

func networkMode(mode string) string { return "network mode " + mode }
func hostNetwork(name string) string { return "host network " + name }
