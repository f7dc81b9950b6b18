package main

import (
	"testing"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/conformance"
)

func TestConformance(t *testing.T) {
	conformance.Run(t, conformance.Subject{
		Driver: driver,
		// The suite answers every call in memory, whatever its address.
		Agent:   map[string]string{keyEndpoint: "http://127.0.0.1", keyToken: fakeToken},
		Service: service,
		AddPool: func(w *cloudtest.World, name string, node cloudtest.NodeConfig) conformance.Pool {
			acme := acmeIn(w)
			acme.change(func() { acme.nodes[name] = node })
			return conformance.Pool{
				Keys:     map[string]string{keyLabel: name, keyZone: "north"},
				SetStock: func(n int) { acme.change(func() { acme.stock = n }) },
				SetQuota: func(n int) { acme.change(func() { acme.limit = n }) },
				Preempt:  func(m cloudtest.Machine) { acme.change(func() { acme.preempt(m.ID) }) },
			}
		},
	})
}
