package fit

import (
	"cmp"
	"encoding/json"
	"hash/fnv"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unique"

	"github.com/hashicorp/nomad/api"
)

const (
	nameDatacenter = "node.datacenter"
	namePool       = "node.pool"
	nameClass      = "node.class"
	nameID         = "node.unique.id"
	nameNode       = "node.unique.name"
	nameHost       = "attr.unique.hostname"
)

// Equipment is what a node offers, apart from the values that constraints read.
type Equipment struct {
	// Capacity is what is left for work after the client's own reservation.
	Capacity Resources `json:"capacity"`
	// CoreMHz is the CPU that one reserved core takes.
	CoreMHz int `json:"core_mhz,omitempty"`
	// MaxAllocs is the client's node_max_allocs, or 0.
	MaxAllocs int      `json:"max_allocs,omitempty"`
	Devices   []Device `json:"devices,omitempty"`
	// Drivers are the healthy ones.
	Drivers []string `json:"drivers,omitempty"`
	// Networks are its network modes and host networks.
	Networks []string `json:"networks,omitempty"`
	// Volumes says of each host volume whether it can be written.
	Volumes map[string]bool `json:"volumes,omitempty"`
	// ReservedPorts are ranges, first and last, that no work may bind.
	ReservedPorts [][2]int `json:"reserved_ports,omitempty"`
}

// Node is what the scheduler reads of a node.
type Node struct {
	ID string
	Equipment

	// values is sorted by name. Its strings are shared among all nodes.
	values []namedValue
	// created are the host volumes that were made on this node after it joined.
	created []string
	// kind is equal for nodes that differ only in their unique values.
	kind uint64
}

type namedValue struct{ name, value unique.Handle[string] }

// NodeOf keeps what matters of a node as /v1/node/ID returns it.
func NodeOf(node *api.Node) *Node {
	n := &Node{ID: node.ID, Equipment: equipmentOf(node)}
	for name, volume := range node.HostVolumes {
		if volume.ID != "" {
			n.created = append(n.created, name)
		}
	}
	n.values = make([]namedValue, 0, 5+len(node.Attributes)+len(node.Meta))
	add := func(name, value string) {
		n.values = append(n.values, namedValue{unique.Make(name), unique.Make(value)})
	}
	add(nameID, node.ID)
	add(nameNode, node.Name)
	add(nameDatacenter, node.Datacenter)
	add(nameClass, node.NodeClass)
	add(namePool, cmp.Or(node.NodePool, api.NodePoolDefault))
	for key, value := range node.Attributes {
		add("attr."+key, value)
	}
	for key, value := range node.Meta {
		add("meta."+key, value)
	}
	slices.SortFunc(n.values, func(a, b namedValue) int { return strings.Compare(a.name.Value(), b.name.Value()) })
	n.kind = n.hash()
	return n
}

func (n *Node) hash() uint64 {
	// Free disk differs by a little from one node to the next.
	alike := n.Equipment
	alike.Capacity.DiskMB = 0
	text, _ := json.Marshal(alike) // It holds nothing that JSON cannot.
	for _, v := range n.values {
		text = append(append(text, v.name.Value()...), 0)
		if !isUnique(v.name.Value()) {
			text = append(append(text, v.value.Value()...), 0)
		}
	}
	sum := fnv.New64a()
	_, _ = sum.Write(text) // A hash takes everything.
	return sum.Sum64()
}

// Value returns what a constraint reads as ${name}, such as "node.class",
// "attr.kernel.name" or "meta.rack".
func (n *Node) Value(name string) (string, bool) {
	i, found := slices.BinarySearchFunc(n.values, name, func(v namedValue, name string) int { return strings.Compare(v.name.Value(), name) })
	if !found {
		return "", false
	}
	return n.values[i].value.Value(), true
}

func (n *Node) read(name string) []value {
	if text, found := n.Value(name); found {
		return []value{{known, text}}
	}
	return []value{{state: missing}}
}

func isUnique(name string) bool {
	_, key, _ := strings.Cut(name, ".")
	return strings.HasPrefix(key, "unique.")
}

func equipmentOf(node *api.Node) Equipment {
	has, reserved := valueOf(node.NodeResources), valueOf(node.ReservedResources)
	e := Equipment{
		Capacity: Resources{
			CPU:      int(has.Cpu.CpuShares) - int(reserved.Cpu.CpuShares),
			Cores:    len(has.Cpu.ReservableCpuCores),
			MemoryMB: int(has.Memory.MemoryMB) - int(reserved.Memory.MemoryMB),
			DiskMB:   int(has.Disk.DiskMB) - int(reserved.Disk.DiskMB),
		},
		MaxAllocs:     node.NodeMaxAllocs,
		Drivers:       healthyDrivers(node),
		ReservedPorts: portRanges(reserved.Networks.ReservedHostPorts),
	}
	if has.Cpu.TotalCpuCores > 0 {
		e.CoreMHz = int(has.Cpu.CpuShares) / int(has.Cpu.TotalCpuCores)
	}
	for _, device := range has.Devices {
		e.Devices = append(e.Devices, deviceOf(device))
	}
	for _, network := range has.Networks {
		if network.Mode != "" && network.Mode != "host" {
			e.Networks = append(e.Networks, networkMode(network.Mode))
		}
	}
	for name := range node.HostNetworks {
		e.Networks = append(e.Networks, hostNetwork(name))
	}
	slices.Sort(e.Networks)
	for name, volume := range node.HostVolumes {
		if e.Volumes == nil {
			e.Volumes = map[string]bool{}
		}
		e.Volumes[name] = !volume.ReadOnly
	}
	return e
}

func healthyDrivers(node *api.Node) (names []string) {
	for _, name := range slices.Sorted(maps.Keys(node.Drivers)) {
		if driver := valueOf(node.Drivers[name]); driver.Detected && driver.Healthy {
			names = append(names, name)
		}
	}
	return names
}

// portRanges reads a list such as "22,8000-8100". A client with a malformed
// list does not start, so there is no error to report.
func portRanges(list string) (ranges [][2]int) {
	for part := range strings.SplitSeq(list, ",") {
		from, to, _ := strings.Cut(part, "-")
		first, errFirst := strconv.Atoi(strings.TrimSpace(from))
		last, errLast := strconv.Atoi(strings.TrimSpace(cmp.Or(to, from)))
		if errFirst == nil && errLast == nil {
			ranges = append(ranges, [2]int{first, last})
		}
	}
	return ranges
}
