package fleet

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/guard"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

const (
	codeNoInstance = "InvalidInstanceID.NotFound"
	// failuresBeforeOutage keeps one bad reply from being taken for an outage.
	failuresBeforeOutage = 3
	// searchRetry is how often a search is tried again during an outage.
	searchRetry = 30 * time.Second
	// hungSearchRetry is longer, since each try that hangs costs a reading.
	hungSearchRetry = 5 * time.Minute
	// zoneTimeout gives up on one zone before the target gives up on the whole read.
	zoneTimeout = 4 * time.Second
	// maxZones is more than any region has.
	maxZones = 8
)

// search finds a pool's instances by their tags. While one zone has an outage,
// EC2 may fail every DescribeInstances of the region but those that name
// instances in the other zones. The search then goes by the IDs that it knows, so
// that the pool can still grow elsewhere.
type search struct {
	region *region

	last []types.Instance
	// launched holds the instances that we launched and have not found yet.
	launched map[string]launchedInstance
	failures int
	// byIDUntil is zero unless the last answer was by ID.
	byIDUntil time.Time
	// silent holds the zones that did not answer then.
	silent map[string]bool
}

type launchedInstance struct {
	zone string
	at   time.Time
}

// criteria say what a search is for.
type criteria struct {
	filters []types.Filter
	matches func(types.Instance) bool
	// likely are instances to ask for by ID, beside those found before.
	likely []provider.Identity
	// presumedTags, if set, make members of the likely instances whose zone has
	// never answered. Left out, they would be launched again elsewhere.
	presumedTags []types.Tag
}

func newSearch(r *region) *search { return &search{region: r, launched: map[string]launchedInstance{}} }

func (s *search) noteLaunch(m provider.Member) {
	s.launched[m.ID] = launchedInstance{m.Offering.Zone, time.Now()}
}

func (s *search) byID() bool { return !s.byIDUntil.IsZero() }

// stale reports whether an instance is only as it was last seen.
func (s *search) stale(instance types.Instance) bool { return s.byID() && s.silent[zoneOf(instance)] }

func (s *search) warnings() []string {
	if !s.byID() {
		return nil
	}
	return []string{"EC2 cannot search for instances, as in a zone outage, so they are read by ID; " +
		"those in a zone that does not answer are taken to be as last seen, and are not removed"}
}

func (s *search) find(ctx context.Context, c criteria) ([]types.Instance, error) {
	found, err := s.read(ctx, c)
	if err != nil {
		return nil, err
	}
	// A copy, since one pool's search finds the whole group and keeps a small part.
	s.last = slices.Clone(slices.DeleteFunc(found, func(instance types.Instance) bool { return !c.matches(instance) }))
	for _, instance := range s.last {
		delete(s.launched, *instance.InstanceId)
	}
	maps.DeleteFunc(s.launched, func(_ string, l launchedInstance) bool { return time.Since(l.at) > listingLag })
	return s.last, nil
}

func (s *search) read(ctx context.Context, c criteria) ([]types.Instance, error) {
	if !time.Now().Before(s.byIDUntil) {
		found, err := s.region.instances(ctx, c.filters...)
		if err == nil {
			s.failures, s.byIDUntil = 0, time.Time{}
			return found, nil
		}
		if !unavailable(err) {
			return nil, err
		}
		if s.failures++; s.failures < failuresBeforeOutage {
			return nil, err
		}
		if ctx.Err() != nil {
			s.byIDUntil = time.Now().Add(hungSearchRetry)
			return nil, err
		}
		// On a common beat, so that the pools of a group recover in the same reading.
		s.byIDUntil = time.Now().Truncate(searchRetry).Add(searchRetry)
	}
	found, err := s.byZone(ctx, c)
	if err != nil {
		s.byIDUntil = time.Time{}
	}
	return found, err
}

func unavailable(err error) bool {
	refused := aws.Refusals(err)
	return refused.Has(refusal.Transient) || refused.Has(refusal.Unknown)
}

// zoneRead is the reading of one zone's instances.
type zoneRead struct {
	zone  string
	ids   []string
	found []types.Instance
}

// byZone fails unless EC2 answers some call by ID. If it answers none, the fault
// is not one zone's.
func (s *search) byZone(ctx context.Context, c criteria) ([]types.Instance, error) {
	reads := s.zoneReads(c.likely)
	zoneCtx, cancel := context.WithTimeout(ctx, zoneTimeout)
	defer cancel()
	errs := guard.Each(reads, maxZones, func(r *zoneRead) (err error) {
		r.found, err = s.region.instancesByID(zoneCtx, r.ids)
		return err
	})

	var found []types.Instance
	silent := map[string]bool{}
	for i, r := range reads {
		switch {
		case errs[i] == nil:
			found = append(found, r.found...)
		case unavailable(errs[i]):
			silent[r.zone] = true
		default:
			return nil, errs[i]
		}
	}
	if len(silent) == len(reads) {
		if _, err := s.region.instancesByID(ctx, []string{aws.NoInstance}); err != nil {
			return nil, err
		}
	}
	for _, instance := range s.last {
		if silent[zoneOf(instance)] {
			found = append(found, instance)
		}
	}
	for _, identity := range c.likely {
		if c.presumedTags != nil && len(s.last) == 0 && silent[identity.Zone] && isInstanceID(identity.MachineID) {
			found = append(found, types.Instance{
				InstanceId: &identity.MachineID, Placement: &types.Placement{AvailabilityZone: &identity.Zone}, Tags: c.presumedTags,
			})
		}
	}
	s.silent = silent
	return found, nil
}

func isInstanceID(id string) bool { return strings.HasPrefix(id, "i-") }

func (s *search) zoneReads(likely []provider.Identity) []*zoneRead {
	zones := map[string]string{}
	for _, identity := range likely {
		if isInstanceID(identity.MachineID) {
			zones[identity.MachineID] = cmp.Or(zones[identity.MachineID], identity.Zone)
		}
	}
	for id, l := range s.launched {
		zones[id] = l.zone
	}
	for _, instance := range s.last {
		zones[*instance.InstanceId] = zoneOf(instance)
	}
	var reads []*zoneRead
	for _, id := range slices.Sorted(maps.Keys(zones)) {
		i := slices.IndexFunc(reads, func(r *zoneRead) bool { return r.zone == zones[id] })
		if i < 0 {
			i, reads = len(reads), append(reads, &zoneRead{zone: zones[id]})
		}
		reads[i].ids = append(reads[i].ids, id)
	}
	return reads
}

// instancesByID leaves out the IDs that EC2 does not know. One of them fails a
// whole call, so a refused batch is halved until it is alone.
func (r *region) instancesByID(ctx context.Context, ids []string) ([]types.Instance, error) {
	if len(ids) <= maxInstanceIDs {
		found, err := r.describeInstances(ctx, &ec2.DescribeInstancesInput{InstanceIds: ids})
		if err == nil || !strings.Contains(aws.Refusals(err)[0].Code, "InvalidInstanceID.") {
			return found, err
		}
		// The message usually names them, which saves most of those calls.
		message := aws.Refusals(err)[0].Message
		others := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return strings.Contains(message, id) })
		switch {
		case len(others) == 0 || len(ids) == 1:
			return nil, nil
		case len(others) < len(ids):
			return r.instancesByID(ctx, others)
		}
	}
	first, err := r.instancesByID(ctx, ids[:len(ids)/2])
	if err != nil {
		return nil, err
	}
	second, err := r.instancesByID(ctx, ids[len(ids)/2:])
	return append(first, second...), err
}
