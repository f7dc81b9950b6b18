package scenario

import (
	"testing"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/asg"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/fleet"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/gce/mig"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/virtual"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/conformance"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	for name, subject := range map[string]conformance.Subject{
		"zonal MIG":      {Driver: mig.Driver, Service: fakegce.Service, AddPool: conformingMIG(keys{"zone": zoneB})},
		"regional MIG":   {Driver: mig.Driver, Service: fakegce.Service, AddPool: conformingMIG(keys{"region": region})},
		"instant fleets": {Driver: fleet.Driver, Service: fakeaws.ServiceEC2, AddPool: conformingInstantFleets},
		"maintain fleet": {Driver: fleet.Driver, Service: fakeaws.ServiceEC2, AddPool: conformingMaintainFleet},
		"ASG":            {Driver: asg.Driver, Service: fakeaws.ServiceAutoScaling, AddPool: conformingASG("*")},
		"ASG stock role": {Driver: asg.Driver, Service: fakeaws.ServiceAutoScaling, AddPool: conformingASG(fakeaws.StockASGActions()...)},
	} {
		subject.Agent = virtual.Credentials(subject.Driver.Name)
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			conformance.Run(t, subject)
		})
	}
}

type addPool = func(*cloudtest.World, string, cloudtest.NodeConfig) conformance.Pool

func conformingMIG(place keys) addPool {
	return func(w *cloudtest.World, name string, node cloudtest.NodeConfig) conformance.Pool {
		config := fakegce.MIGConfig{Project: "acme", Name: name, Zone: place["zone"], Node: node}
		if config.Zone == "" {
			// Stock is by zone, so one zone keeps the suite's numbers exact.
			config.Zones = []string{zoneB}
		}
		group := fakegce.In(w).AddMIG(config)
		return conformance.Pool{
			Keys:     merged(place, keys{"project": "acme", "mig_name": name}),
			SetStock: func(n int) { fakegce.In(w).SetStock(zoneB, machineType, false, n) },
			SetQuota: func(n int) { fakegce.In(w).SetQuota(region, "N2D_CPUS", 4*n) },
			Preempt:  func(m cloudtest.Machine) { group.Preempt(m.Name) },
		}
	}
}

func conformingEC2(w *cloudtest.World, market fakeaws.Market, poolKeys keys) conformance.Pool {
	return conformance.Pool{
		Keys:     poolKeys,
		SetStock: func(n int) { fakeaws.In(w).SetStock(fakeaws.EC2Offering{}, n) },
		SetQuota: func(n int) { fakeaws.In(w).SetQuota(awsRegion, "m5.large", market, 2*n) },
		Preempt:  func(m cloudtest.Machine) { fakeaws.In(w).Interrupt(m.ID) },
	}
}

func conformingInstantFleets(w *cloudtest.World, name string, node cloudtest.NodeConfig) conformance.Pool {
	fakeaws.In(w).AddLaunchTemplate(fakeaws.LaunchTemplate{Region: awsRegion, Name: name, Node: node})
	fakeaws.In(w).AddSubnet("subnet-"+name, fourZones[0])
	return conformingEC2(w, fakeaws.OnDemand, keys{"launch_template_name": name, "instance_types": "m5.large", "subnet_ids": "subnet-" + name})
}

func conformingMaintainFleet(w *cloudtest.World, _ string, node cloudtest.NodeConfig) conformance.Pool {
	added := fakeaws.In(w).AddFleet(fakeaws.FleetConfig{Overrides: []fakeaws.FleetOverride{{Type: "m5.large", Zone: fourZones[0]}}, Node: node})
	return conformingEC2(w, fakeaws.Spot, keys{"fleet_id": added.ID()})
}

func conformingASG(allowed ...string) addPool {
	return func(w *cloudtest.World, name string, node cloudtest.NodeConfig) conformance.Pool {
		fakeaws.In(w).AllowOnly(allowed...)
		fakeaws.In(w).AddASG(fakeaws.ASGConfig{Name: name, Zones: fourZones[:1], Node: node})
		return conformingEC2(w, fakeaws.OnDemand, keys{"aws_asg_name": name})
	}
}
