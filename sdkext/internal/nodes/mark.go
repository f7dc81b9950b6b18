package nodes

import (
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
)

// The metadata of a drain is a stored format: a later release must finish what
// this one began.
const (
	metaDrainedBy   = "drained_by" // as the stock targets set it
	metaFormat      = "capacity_format"
	metaIntent      = "capacity_intent"
	metaGroup       = "capacity_group"
	metaPool        = "capacity_pool"
	metaMember      = "capacity_member"
	metaMachine     = "capacity_machine"
	metaWasEligible = "capacity_was_eligible"
	metaStarted     = "capacity_started"
	// The first release wrote none of these. An unset deadline is left out.
	metaDeadline     = "capacity_deadline"
	metaOnlyEmpty    = "capacity_only_empty"
	metaIgnoreSystem = "capacity_ignore_system_jobs"
	metaPurge        = "capacity_purge"
	metaReplaced     = "capacity_replaced"
	metaInPlace      = "capacity_in_place"

	markFormat   = "1"
	intentRemove = "remove"
	intentKeep   = "keep"
	// intentWait tells our own cancelled drain from one that an operator cancelled.
	intentWait = "wait"
)

func metaOf(mark inventory.Mark, intent string) map[string]string {
	meta := map[string]string{
		metaDrainedBy: "nomad-autoscaler", metaFormat: markFormat, metaIntent: intent,
		metaGroup: mark.Group, metaPool: mark.PoolID, metaMember: mark.MemberID, metaMachine: mark.MachineID,
		metaWasEligible: strconv.FormatBool(mark.WasEligible), metaStarted: mark.At.UTC().Format(time.RFC3339),
	}
	if terms := mark.Terms; terms != nil {
		meta[metaOnlyEmpty] = strconv.FormatBool(terms.OnlyEmpty)
		meta[metaIgnoreSystem] = strconv.FormatBool(terms.IgnoreSystemJobs)
		meta[metaPurge] = strconv.FormatBool(terms.Purge)
		if terms.Replaced != "" {
			meta[metaReplaced], meta[metaInPlace] = string(terms.Replaced), strconv.FormatBool(terms.InPlace)
		}
		if terms.DeadlineSet {
			meta[metaDeadline] = terms.Deadline.String()
		}
	}
	return meta
}

// markOf reads our intent from a node's latest drain. Anything that it does not
// fully understand is somebody else's drain.
func markOf(drain *api.DrainMetadata) *inventory.Mark {
	if drain == nil || drain.Meta[metaFormat] != markFormat {
		return nil
	}
	meta, intent := drain.Meta, drain.Meta[metaIntent]
	understood := intent == intentRemove || intent == intentKeep
	if drain.Status == api.DrainStatusCanceled {
		understood = intent == intentWait
	}
	started, err := time.Parse(time.RFC3339, meta[metaStarted])
	if err != nil || !understood {
		return nil
	}
	return &inventory.Mark{
		Group: meta[metaGroup], PoolID: meta[metaPool], MemberID: meta[metaMember], MachineID: meta[metaMachine],
		Keep: intent == intentKeep, Waiting: intent == intentWait,
		WasEligible: meta[metaWasEligible] == "true", At: started, Terms: termsOf(meta),
	}
}

func termsOf(meta map[string]string) *inventory.DrainTerms {
	if meta[metaPurge] == "" {
		return nil
	}
	deadline, err := time.ParseDuration(meta[metaDeadline])
	return &inventory.DrainTerms{
		Deadline: deadline, DeadlineSet: err == nil, OnlyEmpty: meta[metaOnlyEmpty] == "true",
		IgnoreSystemJobs: meta[metaIgnoreSystem] == "true", Purge: meta[metaPurge] == "true",
		Replaced: inventory.Cause(meta[metaReplaced]), InPlace: meta[metaInPlace] == "true",
	}
}

// selfDrained reports whether the drain is that of a client's drain_on_shutdown.
func selfDrained(drain *api.DrainMetadata) bool {
	return drain != nil && drain.Status != api.DrainStatusCanceled && len(drain.Meta) == 1 && drain.Meta["message"] == "shutting down"
}

// Nomad's words for two events of a node.
const (
	eventDrainSet = "Node drain strategy set"
	eventCordoned = "Node marked as ineligible for scheduling"
)

// cordonedSinceDrain reports whether someone has cordoned the node after its
// latest drain, which it can only be after going back to work. The drain's
// metadata is still there, and would make it look ready to be terminated.
func cordonedSinceDrain(node *api.Node) bool {
	if node.LastDrain == nil || node.DrainStrategy != nil {
		return false
	}
	// The order decides where it can, since a drain's start is cut to the second.
	for _, event := range slices.Backward(node.Events) {
		switch event.Message {
		case eventDrainSet:
			return false
		case eventCordoned:
			return event.Timestamp.After(node.LastDrain.StartedAt)
		}
	}
	return false
}

// everCordoned tells a node that someone made ineligible from one that started so.
func everCordoned(node *api.Node) bool {
	return node.LastDrain != nil || slices.ContainsFunc(node.Events, func(e *api.NodeEvent) bool { return e.Message == eventCordoned })
}
