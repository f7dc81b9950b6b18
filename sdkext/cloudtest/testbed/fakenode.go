//go:build integration && linux

package testbed

import (
	"fmt"
	"maps"
	"net"
	"net/rpc"
	"slices"

	"github.com/google/uuid"
	"github.com/hashicorp/go-msgpack/v2/codec"
	"github.com/hashicorp/nomad/api"
)

// The size of a node from [NewNode].
const (
	NodeCPU      = 4000
	NodeCores    = 4
	NodeMemoryMB = 8192
	NodeDiskMB   = 100_000
)

// NewNode describes a Linux node with Docker, for a test to adjust and give to
// [FakeNodes.Add].
func NewNode(name, class string) *api.Node {
	return &api.Node{
		ID: uuid.NewString(), Name: name, Datacenter: "dc1", NodeClass: class, NodePool: api.NodePoolDefault, Status: api.NodeStatusReady,
		Attributes: map[string]string{
			"kernel.name": "linux", "cpu.arch": "amd64", "nomad.version": "1.6.3", "driver.docker": "1", "unique.hostname": name,
		},
		Meta:    map[string]string{},
		Drivers: map[string]*api.DriverInfo{"docker": {Detected: true, Healthy: true}},
		NodeResources: &api.NodeResources{
			Cpu:      api.NodeCpuResources{CpuShares: NodeCPU, TotalCpuCores: NodeCores, ReservableCpuCores: []uint16{0, 1, 2, 3}},
			Memory:   api.NodeMemoryResources{MemoryMB: NodeMemoryMB},
			Disk:     api.NodeDiskResources{DiskMB: NodeDiskMB},
			Networks: []*api.NetworkResource{{Mode: "host", Device: "eth0", CIDR: "192.0.2.1/32", IP: "192.0.2.1", MBits: new(1000)}},
		},
		ReservedResources: &api.NodeReservedResources{},
	}
}

// GPUs returns healthy NVIDIA devices of one model.
func GPUs(model string, count int, memoryMiB int64) *api.NodeDeviceResource {
	d := &api.NodeDeviceResource{
		Vendor: "nvidia", Type: "gpu", Name: model,
		Attributes: map[string]*api.Attribute{"memory": {IntVal: &memoryMiB, Unit: "MiB"}},
	}
	for i := range count {
		d.Instances = append(d.Instances, &api.NodeDevice{ID: fmt.Sprintf("GPU-%s-%d", model, i), Healthy: true})
	}
	return d
}

// wireNode adds what a client sends and the HTTP API's type leaves out.
type wireNode struct {
	api.Node
	SecretID      string
	NodeResources wireResources
}

type wireResources struct {
	api.NodeResources
	NodeNetworks []nodeNetwork
}

type nodeNetwork struct {
	Mode, Device string
	Addresses    []nodeAddress
}

type nodeAddress struct{ Family, Alias, Address string }

func onTheWire(node *api.Node, secret string) wireNode {
	resources := wireResources{NodeResources: *node.NodeResources}
	for _, network := range resources.Networks {
		wire := nodeNetwork{Mode: network.Mode, Device: network.Device}
		if network.Mode == "host" {
			wire.Addresses = []nodeAddress{{"ipv4", "default", network.IP}}
			for i, name := range slices.Sorted(maps.Keys(node.HostNetworks)) {
				wire.Addresses = append(wire.Addresses, nodeAddress{"ipv4", name, fmt.Sprintf("198.51.100.%d", i+1)})
			}
		}
		resources.NodeNetworks = append(resources.NodeNetworks, wire)
	}
	return wireNode{*node, secret, resources}
}

// dialRPC connects as a client does.
func (n *Nomad) dialRPC() (*rpc.Client, error) {
	const plainRPC = 1
	conn, err := net.Dial("tcp", n.rpcAddress)
	if err != nil {
		return nil, err
	}
	if _, err := conn.Write([]byte{plainRPC}); err != nil {
		_ = conn.Close() // The first error says more.
		return nil, err
	}
	handle := &codec.MsgpackHandle{}
	handle.RawToString, handle.TimeNotBuiltin = true, true
	return rpc.NewClientWithCodec(codec.GoRpc.ClientCodec(conn, handle)), nil
}
