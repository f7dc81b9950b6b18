package fakeaws

import (
	"encoding/json"
	"fmt"
	"net/http"
	"time"
)

// spotWarning is how long a Spot instance runs on after its warning.
const spotWarning = 2 * time.Minute

// WarnOfInterruption sends each instance's Spot warning, and reclaims it two
// minutes later. A group or fleet with capacity rebalancing replaces it at once.
func (a *AWS) WarnOfInterruption(ids ...string) {
	a.withLive(ids, func(i *ec2Instance) {
		i.announce("EC2 Spot Instance Interruption Warning", map[string]any{"instance-action": "terminate"})
		i.putAtRisk()
		a.w.At(a.w.Now().Add(spotWarning), i.interrupt)
	})
}

// RecommendRebalance sends each instance's rebalance recommendation. A group or
// fleet with capacity rebalancing replaces it.
func (a *AWS) RecommendRebalance(ids ...string) {
	a.withLive(ids, func(i *ec2Instance) {
		i.announce("EC2 Instance Rebalance Recommendation", map[string]any{})
		i.putAtRisk()
	})
}

// ScheduleMaintenance sends one health event that retires the instances, which
// are of one region, in two weeks. Nothing else comes of it.
func (a *AWS) ScheduleMaintenance(ids ...string) {
	a.w.Lock()
	defer a.w.Unlock()
	if len(ids) == 0 || a.instances[ids[0]] == nil {
		a.w.Failf("there are no instances %v", ids)
		return
	}
	a.instances[ids[0]].region.emit("aws.health", "AWS Health Event", ids, map[string]any{
		"service": "EC2", "eventTypeCategory": "scheduledChange", "eventTypeCode": "AWS_EC2_INSTANCE_RETIREMENT_SCHEDULED",
		"statusCode": "upcoming", "startTime": a.w.Now().Add(14 * 24 * time.Hour).UTC().Format(http.TimeFormat),
		"affectedEntities": awsMap(ids, func(id string) map[string]string { return map[string]string{"entityValue": id} }),
	})
}

func (a *AWS) withLive(ids []string, act func(*ec2Instance)) {
	a.w.Lock()
	defer a.w.Unlock()
	for _, id := range ids {
		if i := a.instances[id]; i != nil && i.live() {
			act(i)
		}
	}
}

func (i *ec2Instance) putAtRisk() {
	if m := i.region.groupMembers[i.id]; m != nil {
		m.owner.replaceAtRisk(m)
	} else if f := i.region.fleets[i.group]; f != nil && f.flagged != nil {
		f.flag(i.id)
	}
}

func (i *ec2Instance) announceState() {
	i.announce("EC2 Instance State-change Notification", map[string]any{"state": i.state})
}

func (i *ec2Instance) announce(detailType string, detail map[string]any) {
	detail["instance-id"] = i.id
	i.region.emit("aws.ec2", detailType, []string{"arn:aws:ec2:" + i.region.name + ":" + Account + ":instance/" + i.id}, detail)
}

// emit is EventBridge.
func (r *awsRegion) emit(source, detailType string, resources []string, detail map[string]any) {
	if len(r.queues) == 0 {
		return
	}
	r.sendToQueues(map[string]any{
		"version": "0", "id": fmt.Sprintf("00000000-0000-4000-8000-%012x", r.nextSerial()), "source": source, "detail-type": detailType,
		"account": Account, "region": r.name, "time": r.w.Now().UTC().Format(time.RFC3339), "resources": resources, "detail": detail,
	})
}

func (r *awsRegion) sendToQueues(message map[string]any) {
	// Maps of strings always encode.
	body, _ := json.Marshal(message)
	for _, q := range r.queues {
		q.add(string(body))
	}
}
