package fakeaws

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sort"
	"strconv"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
)

// EC2Instance describes an instance.
type EC2Instance struct {
	ID     string
	Type   string
	Zone   string
	Subnet string
	Market Market
	// State is "pending" or "running".
	State string
	Tags  map[string]string
}

// Instances returns the pending and running instances of all regions, oldest
// first, whether or not EC2 lists them yet.
func (a *AWS) Instances() []EC2Instance {
	a.w.Lock()
	defer a.w.Unlock()
	return liveEC2Instances(slices.SortedFunc(maps.Values(a.instances), func(x, y *ec2Instance) int {
		return cmp.Compare(x.serial, y.serial)
	}))
}

// CountInstances is the length of [AWS.Instances], at a fraction of the cost.
func (a *AWS) CountInstances() (count int) {
	a.w.Lock()
	defer a.w.Unlock()
	for _, i := range a.instances {
		if i.live() {
			count++
		}
	}
	return count
}

// AddInstances adds n instances of no fleet or group that have already joined
// Nomad, whatever the stock and quotas, and returns their IDs. like needs a
// Zone or a Subnet; its ID and State are ignored.
func (a *AWS) AddInstances(n int, like EC2Instance, node cloudtest.NodeConfig) (ids []string) {
	a.w.Lock()
	defer a.w.Unlock()
	subnet, market := a.placement(cmp.Or(like.Subnet, like.Zone)), cmp.Or(like.Market, OnDemand)
	r := a.region(awsRegionOf(subnet.zone))
	template := &ec2TemplateVersion{LaunchTemplate: LaunchTemplate{InstanceType: "m5.large", Node: node}}
	spec := a.newLaunchSpec(template, like.Type, subnet, 1)
	for range n {
		r.occupy(spec, market)
		i := r.newInstance(spec, market, "", like.Tags)
		i.bootLongAgo()
		ids = append(ids, i.id)
	}
	return ids
}

// Interrupt ends instances through no fault of a client, as when EC2 reclaims
// Spot capacity. It ignores those that have already ended.
func (a *AWS) Interrupt(ids ...string) { a.withLive(ids, (*ec2Instance).interrupt) }

func (i *ec2Instance) interrupt() {
	if !i.live() {
		return
	}
	i.reason = "Server.InternalError"
	if i.market == Spot {
		i.reason = "Server.SpotInstanceTermination"
	}
	i.shutDown()
}

const (
	ec2Pending      = "pending"
	ec2Running      = "running"
	ec2ShuttingDown = "shutting-down"
	ec2Terminated   = "terminated"

	ec2TerminatedStaysListed = time.Hour
)

type ec2Instance struct {
	*launchSpec
	region *awsRegion
	id     string
	serial int
	market Market
	group  string
	image  string
	tags   map[string]string

	state, reason   string
	launched, ended time.Time
	listedFrom      time.Time
	forgotten       bool
	machine         *cloudtest.LiveMachine
	// onEnd tells the fleet or group, if there is one.
	onEnd func()
}

func (i *ec2Instance) live() bool { return i.state == ec2Pending || i.state == ec2Running }

func liveEC2Instances(all []*ec2Instance) (live []EC2Instance) {
	for _, i := range all {
		if i.live() {
			live = append(live, EC2Instance{i.id, i.instanceType, i.subnet.zone, i.subnet.id, i.market, i.state, maps.Clone(i.tags)})
		}
	}
	return live
}

// newInstance turns a reservation into a pending instance.
func (r *awsRegion) newInstance(s *launchSpec, m Market, group string, tags map[string]string) *ec2Instance {
	i := &ec2Instance{
		launchSpec: s, region: r, serial: r.nextSerial(), market: m, group: group, tags: map[string]string{}, image: r.imageOf(s.template),
		state: ec2Pending, launched: r.w.Now(), listedFrom: r.w.Now().Add(r.behavior.ListLag),
	}
	// The random part comes first, so that IDs do not sort by age.
	i.id = fmt.Sprintf("i-0%08x%08x", r.w.Rand().Uint32(), i.serial)
	maps.Copy(i.tags, s.template.Tags)
	maps.Copy(i.tags, tags)
	if s.template.ID != "" {
		i.tags["aws:ec2launchtemplate:id"], i.tags["aws:ec2launchtemplate:version"] = s.template.ID, strconv.Itoa(s.template.number)
	}
	r.instances[i.id] = i
	r.listed.add(i)
	for key, value := range i.tags {
		tag := awsTag{key, value}
		if r.byTag[tag] == nil {
			r.byTag[tag] = &instanceList{}
		}
		r.byTag[tag].add(i)
	}
	return i
}

func (i *ec2Instance) bootAfter(d time.Duration) {
	i.region.w.After(d, func() {
		if i.state == ec2Pending && i.template.DiesWith != "" {
			i.reason = i.template.DiesWith
			i.shutDown()
		} else if i.state == ec2Pending {
			i.state, i.machine = ec2Running, i.region.w.StartMachine(i.describeMachine(), i.template.Node)
			i.announceState()
		}
	})
}

// bootLongAgo is for instances that were there before the test began.
func (i *ec2Instance) bootLongAgo() {
	i.launched = i.launched.Add(-24 * time.Hour)
	i.listedFrom = i.launched
	i.state, i.machine = ec2Running, i.region.w.StartJoinedMachine(i.describeMachine(), i.template.Node)
}

func (i *ec2Instance) describeMachine() cloudtest.Machine {
	return cloudtest.Machine{
		ID: i.id, Name: i.id, Cloud: "aws", Group: i.group, Zone: i.subnet.zone, Type: i.instanceType, Spot: i.market == Spot,
		Attributes: map[string]string{
			"unique.platform.aws.instance-id":          i.id,
			"platform.aws.ami-id":                      i.image,
			"platform.aws.instance-type":               i.instanceType,
			"platform.aws.instance-life-cycle":         string(i.market),
			"platform.aws.placement.availability-zone": i.subnet.zone,
		},
	}
}

// kill ends the instance because of something a client did.
func (i *ec2Instance) kill(cause string) {
	i.region.w.KillMachine(i.machine, cause)
	i.shutDown()
}

func (i *ec2Instance) shutDown() {
	if !i.live() {
		return
	}
	w := i.region.w
	w.LoseMachine(i.machine)
	i.state, i.ended, i.machine = ec2ShuttingDown, w.Now(), nil
	i.reason = cmp.Or(i.reason, "Client.UserInitiatedShutdown")
	i.announceState()
	w.After(w.Delays().Delete, func() {
		i.state = ec2Terminated
		i.announceState()
		i.region.release(i.launchSpec, i.market)
		w.At(w.Now().Add(ec2TerminatedStaysListed), i.forget)
	})
	if i.onEnd != nil {
		i.onEnd()
	}
}

func (i *ec2Instance) forget() {
	r := i.region
	i.forgotten = true
	delete(r.instances, i.id)
	r.listed.noteForgotten()
	for key, value := range i.tags {
		list := r.byTag[awsTag{key, value}]
		if list.noteForgotten(); len(list.items) == 0 {
			delete(r.byTag, awsTag{key, value})
		}
	}
}

// instanceList is in order of launch. Forgotten instances are swept out in
// batches, so readers skip them.
type instanceList struct {
	items     []*ec2Instance
	forgotten int
}

func (l *instanceList) add(i *ec2Instance) { l.items = append(l.items, i) }

func (l *instanceList) noteForgotten() {
	if l.forgotten++; 2*l.forgotten > len(l.items) {
		l.items, l.forgotten = slices.DeleteFunc(l.items, func(i *ec2Instance) bool { return i.forgotten }), 0
	}
}

func (r *awsRegion) tagged(key, value string) []*ec2Instance {
	if list := r.byTag[awsTag{key, value}]; list != nil {
		return list.items
	}
	return nil
}

// pageOfInstances goes by serial number, which launches and sweeps do not shift.
func pageOfInstances(all []*ec2Instance, from, size int, shown func(*ec2Instance) bool) (page []*ec2Instance, next string) {
	for _, i := range all[sort.Search(len(all), func(n int) bool { return all[n].serial >= from }):] {
		if i.forgotten || !shown(i) {
			continue
		}
		if len(page) == size {
			return page, awsPageToken(i.serial)
		}
		page = append(page, i)
	}
	return page, ""
}
