package fakenomad

import (
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
)

// nodeGCThreshold is how long Nomad remembers a node that is down.
const nodeGCThreshold = 24 * time.Hour

// heard reports whether the client's word reaches the servers.
func (n *node) heard() bool { return !n.dead && !n.cutOff }

// Partition cuts a client off from the servers, and leaves its tasks running.
// After Delays.NodeDown the node is down and its allocations lost. If one has a
// LostAfter, the node is first disconnected and that allocation unknown.
func (s *Nomad) Partition(nodeID string) {
	s.withNode(nodeID, func(n *node) {
		if n.heard() {
			n.cutOff = true
			s.missHeartbeats(n)
		}
	})
}

// Reconnect ends a partition. The client reports what has ended, and stops what
// the servers have given up. A node that they have purged comes back eligible,
// with no last drain. For a client that is gone it does nothing.
func (s *Nomad) Reconnect(nodeID string) {
	s.w.Lock()
	defer s.w.Unlock()
	if n := s.forgotten[nodeID]; n != nil {
		delete(s.forgotten, nodeID)
		n.eligible, n.drain, n.lastDrain, n.events = true, nil, nil, nil
		s.addEvent(n, "Cluster", "Node registered")
		n.createIndex = s.nextIndex()
		s.nodes[nodeID] = n
	}
	if n := s.nodes[nodeID]; n != nil && !n.dead {
		s.reconnect(n)
	}
}

// SetStatus sets a node's status at once, and leaves its machine alone. "down"
// is a partition that Nomad has noticed, and "ready" ends one.
func (s *Nomad) SetStatus(nodeID, status string) {
	s.withNode(nodeID, func(n *node) {
		switch {
		case status == api.NodeStatusReady && !n.dead:
			s.reconnect(n)
		case status == api.NodeStatusDown:
			n.cutOff = true
			fallthrough
		default:
			s.setStatus(n, status)
		}
	})
}

// StopClient ends a client and its tasks, as a hung machine would, and leaves
// the machine in its cloud.
func (s *Nomad) StopClient(nodeID string) { s.withNode(nodeID, s.kill) }

// Reregister is a client that loses its data directory and its tasks. It comes
// back as a new, eligible node beside the old one, which goes down after
// Delays.NodeDown. It returns the new ID, or none if the client is gone.
func (s *Nomad) Reregister(nodeID string) (newID string) {
	s.withNode(nodeID, func(n *node) {
		if !n.dead {
			s.kill(n)
			newID = s.register(n.host, n.name, n.config, n.attributes, s.w.Delays().Initialize).id
		}
	})
	return newID
}

// AddClient starts a second client on a node's machine, and returns its node's ID.
func (s *Nomad) AddClient(nodeID, name string, cfg cloudtest.NodeConfig) (newID string) {
	s.withNode(nodeID, func(n *node) { newID = s.register(n.host, name, cfg, n.attributes, 0).id })
	return newID
}

// RestartClient is a graceful restart. With NodeConfig.DrainOnShutdown the
// client drains itself first, and comes back ineligible. Without, the servers
// see no change.
func (s *Nomad) RestartClient(nodeID string) {
	s.withNode(nodeID, func(n *node) {
		if n.heard() && n.config.DrainOnShutdown > 0 {
			s.drainForShutdown(n, n.config.DrainOnShutdown)
		}
	})
}

// drainForShutdown replaces the metadata of any earlier drain.
func (s *Nomad) drainForShutdown(n *node, deadline time.Duration) {
	s.startDrain(n, api.DrainSpec{Deadline: deadline}, map[string]string{"message": "shutting down"})
}

// kill ends a client and its tasks. Until Nomad notices, the node and its
// allocations look as they did.
func (s *Nomad) kill(n *node) {
	if n.heard() {
		s.missHeartbeats(n)
	}
	n.dead = true
	delete(s.forgotten, n.id)
	for _, a := range n.allocs {
		a.alive = false
	}
}

func (s *Nomad) missHeartbeats(n *node) {
	n.outages++
	s.w.After(s.w.Delays().NodeDown, s.ifStillSilent(n, func() {
		var window time.Duration
		for _, a := range n.allocs {
			if a.wanted() {
				window = max(window, a.LostAfter)
			}
		}
		if window == 0 {
			s.setStatus(n, api.NodeStatusDown)
			return
		}
		s.setStatus(n, api.NodeStatusDisconnected)
		s.w.At(s.w.Now().Add(window), s.ifStillSilent(n, func() { s.setStatus(n, api.NodeStatusDown) }))
	}))
}

func (s *Nomad) ifStillSilent(n *node, fn func()) func() {
	outage := n.outages
	return func() {
		if s.nodes[n.id] == n && n.outages == outage {
			fn()
		}
	}
}

func (s *Nomad) reconnect(n *node) {
	n.cutOff = false
	n.outages++
	for _, a := range n.allocs {
		switch {
		case !a.alive:
			s.report(a)
		case a.deleted || a.desired == api.AllocDesiredStatusStop:
			// It still reads as lost while its tasks stop.
			s.signal(a)
		case a.client == api.AllocClientStatusUnknown:
			s.setClientStatus(a, api.AllocClientStatusRunning)
		}
	}
	s.setStatus(n, api.NodeStatusReady)
	if n.drain != nil {
		s.migrate(n)
	}
}

func (s *Nomad) setStatus(n *node, status string) {
	n.status = status
	s.touch(n)
	if status != api.NodeStatusDown && status != api.NodeStatusDisconnected {
		s.schedule(n)
		return
	}
	for _, a := range n.allocs {
		switch {
		case !a.current():
		case status == api.NodeStatusDisconnected && a.LostAfter > 0:
			s.setClientStatus(a, api.AllocClientStatusUnknown)
		default:
			a.desired = api.AllocDesiredStatusStop
			s.setClientStatus(a, api.AllocClientStatusLost)
		}
	}
	s.completeDrainIfDone(n)
	if status == api.NodeStatusDown {
		s.w.At(s.w.Now().Add(nodeGCThreshold), s.ifStillSilent(n, func() { s.purge(n) }))
	}
}
