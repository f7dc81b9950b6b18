package fakeaws

import (
	"fmt"
	"time"
)

// AddHistory adds a record of the given age to the fleet's history.
func (f *Fleet) AddHistory(age time.Duration, eventType, subType, description string) {
	w := f.region.w
	w.Lock()
	defer w.Unlock()
	f.recordAt(w.Now().Add(-age), fleetRecord{Type: eventType, SubType: subType, Description: description})
}

type fleetRecord struct {
	Type        string `xml:"eventType"`
	Timestamp   string `xml:"timestamp"`
	SubType     string `xml:"eventInformation>eventSubType"`
	Description string `xml:"eventInformation>eventDescription,omitempty"`
	Instance    string `xml:"eventInformation>instanceId,omitempty"`

	listedFrom time.Time
}

func (f *Fleet) record(r fleetRecord) { f.recordAt(f.region.w.Now(), r) }

func (f *Fleet) recordAt(at time.Time, r fleetRecord) {
	w := f.region.w
	r.Timestamp, r.listedFrom = awsTime(at), at
	if lag := f.region.behavior.HistoryLag; lag > 0 {
		r.listedFrom = at.Add(time.Duration(w.Rand().Int64N(int64(lag) + 1)))
	}
	f.history.add(at, r)
	f.history.forgetBefore(w.Now().Add(-fleetMemory))
}

func (f *Fleet) recordInstance(subType string, i *ec2Instance) {
	f.record(fleetRecord{Type: "instanceChange", SubType: subType, Instance: i.id, Description: fmt.Sprintf(
		`{"instanceType":%q,"image":%q,"productDescription":"Linux/UNIX","availabilityZone":%q}`, i.instanceType, ec2Image, i.subnet.zone)})
}

func (f *Fleet) recordRefusals(m Market, refusals []poolRefusal, blocked bool) {
	if f.region.behavior.SilentHistory {
		return
	}
	for _, r := range refusals {
		spec := fmt.Sprintf("%s, %s, Linux/UNIX", r.pool.instanceType, ec2Image)
		switch r.code {
		case "SpotMaxPriceTooLow":
			f.record(fleetRecord{Type: "information", SubType: "launchSpecUnusable", Description: fmt.Sprintf(
				"%s, %s, Spot bid price is less than Spot market price $0.0619", spec, r.pool.subnet.zone)})
		case "MaxSpotInstanceCountExceeded":
			f.record(fleetRecord{Type: "error", SubType: "spotInstanceCountLimitExceeded"})
			fallthrough
		case "VcpuLimitExceeded":
			f.record(fleetRecord{Type: "information", SubType: "launchSpecTemporarilyBlacklisted", Description: fmt.Sprintf(
				`Repeated errors have occurred processing the launch specification "%s, %s while launching %s instance". `+
					"It will not be retried for at least 13 minutes. Error message: %s", spec, r.pool.subnet.zone, m, r.message)})
		default:
			f.record(fleetRecord{Type: "error", SubType: "spotFleetRequestConfigurationInvalid", Description: spec + ": " + r.message})
		}
	}
	if blocked {
		f.record(fleetRecord{Type: "error", SubType: "allLaunchSpecsTemporarilyBlacklisted", Description: "Several attempts to " +
			"launch instances have failed. Either the request could not be satisfied or the configuration is not valid. We will " +
			"retry the request again later. For more information, see the description of the event."})
	}
}

func (c *awsCall) describeFleetHistory() (any, *awsError) {
	f, err := c.findFleet(c.get("FleetId"))
	if err != nil {
		return nil, err
	}
	since, malformed := time.Parse(time.RFC3339, c.get("StartTime"))
	if malformed != nil {
		return nil, awsErrorf("MissingParameter", "The request must contain the parameter StartTime.")
	}
	position, size, err := c.paging(1000, 1000)
	if err != nil {
		return nil, err
	}
	reply := struct {
		ID            string        `xml:"fleetId"`
		Since         string        `xml:"startTime"`
		Records       []fleetRecord `xml:"historyRecordSet>item"`
		LastEvaluated string        `xml:"lastEvaluatedTime,omitempty"`
		Next          string        `xml:"nextToken,omitempty"`
	}{ID: f.id, Since: awsTime(since)}

	h, eventType := &f.history, c.get("EventType")
	h.forgetBefore(c.w.Now().Add(-fleetMemory))
	for n := max(h.firstSince(since), position-h.forgotten); n < len(h.entries); n++ {
		r := h.entries[n].value
		if r.listedFrom.After(c.w.Now()) || eventType != "" && eventType != r.Type {
			continue
		}
		if len(reply.Records) == size {
			reply.Next = awsPageToken(h.forgotten + n)
			return reply, nil
		}
		reply.Records = append(reply.Records, r)
	}
	reply.LastEvaluated = awsTime(time.Unix(0, 0))
	if c.behavior.TrueLastEvaluatedTime {
		reply.LastEvaluated = awsTime(c.w.Now().Add(-c.behavior.HistoryLag))
	}
	return reply, nil
}
