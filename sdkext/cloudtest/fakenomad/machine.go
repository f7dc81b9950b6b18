package fakenomad

import (
	"cmp"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
)

// Join implements [cloudtest.Cluster], for the World. Tests use [Nomad.AddNode].
func (s *Nomad) Join(m cloudtest.Machine, cfg cloudtest.NodeConfig, initializeFor time.Duration) cloudtest.ClusterNode {
	attributes := m.Attributes
	if cfg.NoCloudAttributes {
		attributes = nil
	}
	n := s.register(cmp.Or(m.Name, m.ID), cfg, attributes, initializeFor)
	n.machineID = m.ID
	return machineNode{s, n}
}

// machineNode is a node as its machine sees it.
type machineNode struct {
	server *Nomad
	node   *node
}

func (m machineNode) ID() string  { return m.node.id }
func (m machineNode) Work() int   { return m.node.work() }
func (m machineNode) Disconnect() { m.server.disconnect(m.node) }

func (m machineNode) Drained() bool {
	last := m.node.lastDrain
	return !m.node.eligible && last != nil && last.Status == api.DrainStatusComplete
}
