package fakenomad

import (
	"cmp"
	"net/netip"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
)

// host is a machine, with every node that has registered from it, oldest first.
type host struct {
	server             *Nomad
	machineID, address string
	nodes              []*node
	shuttingDown       bool
}

func (s *Nomad) newHost(machineID string) *host {
	s.hosts++
	address := netip.AddrFrom4([4]byte{127, byte(s.hosts >> 16), byte(s.hosts >> 8), byte(s.hosts)})
	return &host{server: s, machineID: machineID, address: address.String()}
}

// Join implements [cloudtest.Cluster], for the World. Tests use [Nomad.AddNode].
func (s *Nomad) Join(m cloudtest.Machine, cfg cloudtest.NodeConfig, initializeFor time.Duration) cloudtest.ClusterNode {
	attributes := m.Attributes
	if cfg.NoCloudAttributes {
		attributes = nil
	}
	return s.register(s.newHost(m.ID), cmp.Or(m.Name, m.ID), cfg, attributes, initializeFor).host
}

func (h *host) newest() *node { return h.nodes[len(h.nodes)-1] }

func (h *host) ID() string { return h.newest().id }

func (h *host) Work() (count int) {
	for _, n := range h.nodes {
		count += n.work()
	}
	return count
}

func (h *host) drainsOnShutdown(n *node) bool {
	return !h.shuttingDown && n.heard() && n.config.DrainOnShutdown > 0 && h.server.nodes[n.id] == n
}

func (h *host) ShutDown() {
	for _, n := range h.nodes {
		if h.drainsOnShutdown(n) {
			h.server.drainForShutdown(n, n.config.DrainOnShutdown)
		}
	}
	h.shuttingDown = true
}

func (h *host) Disconnect() {
	for _, n := range h.nodes {
		lastWord := h.drainsOnShutdown(n)
		h.server.kill(n)
		if lastWord {
			h.server.drainForShutdown(n, n.config.DrainOnShutdown)
		}
	}
}

func (h *host) Drained() bool {
	n := h.newest()
	return !n.eligible && n.lastDrain != nil && n.lastDrain.Status == api.DrainStatusComplete
}
