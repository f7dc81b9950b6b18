package fakeaws

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// asgMemory is how long activities are kept.
const asgMemory = 6 * 7 * 24 * time.Hour

// Activity is an entry for a group's scaling activities.
type Activity struct {
	Age time.Duration
	// Status defaults to "Failed". One that is not final stays in progress.
	Status  string
	Message string
	// Description defaults to that of a failed launch.
	Description string
}

// LogActivity adds an entry, which has no other effect.
func (g *ASG) LogActivity(a Activity) {
	g.region.w.Lock()
	defer g.region.w.Unlock()
	g.logActivity(a, g.zones[0])
}

type asgActivity struct {
	ID          string `xml:"ActivityId"`
	Group       string `xml:"AutoScalingGroupName"`
	ARN         string `xml:"AutoScalingGroupARN"`
	Description string
	Cause       string
	Details     string
	Status      string `xml:"StatusCode"`
	Message     string `xml:"StatusMessage,omitempty"`
	Progress    int
	Start       string `xml:"StartTime"`
	End         string `xml:"EndTime,omitempty"`

	started time.Time
}

// asgSecond drops the fraction, so an activity can end before it started.
func asgSecond(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func (g *ASG) begin(status, description, cause string, z *asgZone) *asgActivity {
	return g.beginAt(g.region.w.Now(), status, description, cause, z)
}

func (g *ASG) beginAt(at time.Time, status, description, cause string, z *asgZone) *asgActivity {
	a := &asgActivity{
		ID: g.region.w.UUID(), Group: g.config.Name, ARN: g.arn, Description: description, Cause: "At " + asgSecond(at) + " " + cause + ".",
		Details: "{}", Status: status, Progress: 30, Start: awsTime(at), started: at,
	}
	if z != nil {
		a.Details = fmt.Sprintf(`{"Subnet ID":%q,"Availability Zone":%q}`, z.subnet.id, z.subnet.zone)
	}
	g.activities.add(at, a)
	g.activities.forgetBefore(g.region.w.Now().Add(-asgMemory))
	// Sweeping only when the slice is full keeps the cost per entry constant.
	if len(g.unfinished) == cap(g.unfinished) {
		g.sweepUnfinished()
		g.unfinished = slices.Grow(g.unfinished, len(g.unfinished))
	}
	g.unfinished = append(g.unfinished, a)
	return a
}

func (g *ASG) sweepUnfinished() {
	g.unfinished = slices.DeleteFunc(g.unfinished, func(a *asgActivity) bool { return a.End != "" })
}

func (g *ASG) finish(a *asgActivity, status, message string) {
	a.Status, a.Message, a.Progress, a.End = status, message, 100, asgSecond(g.region.w.Now())
	if message != "" && message != a.Description {
		a.Description += ".  Status Reason: " + message
	}
}

func (g *ASG) logActivity(entry Activity, z *asgZone) {
	at, status := g.region.w.Now().Add(-entry.Age), cmp.Or(entry.Status, "Failed")
	a := g.beginAt(at, status, cmp.Or(entry.Description, "Launching a new EC2 instance"), asgLaunchCause, z)
	a.Message = entry.Message
	if status == "Successful" || status == "Failed" || status == "Cancelled" {
		g.finish(a, status, entry.Message)
		a.End = asgSecond(at)
	}
}

func (g *ASG) logFailure(z *asgZone, market Market, err *awsError) {
	message := strings.TrimSuffix(err.message, ".") + ". Launching EC2 instance failed."
	if !g.region.behavior.BareActivityMessages && err.code != "" {
		name := map[Market]string{OnDemand: "On-Demand", Spot: "Spot"}[market]
		message = fmt.Sprintf("Could not launch %s Instances. %s - %s", name, err.code, message)
	}
	g.logActivity(Activity{Message: message}, z)
}

// logPast writes what happened before the test began.
func (g *ASG) logPast() {
	step := asgMemory / time.Duration(g.config.OldActivities+1)
	for n := g.config.OldActivities; n > 0; n-- {
		entry := Activity{Message: "Max spot instance count exceeded. Launching EC2 instance failed."}
		if n%2 == 0 {
			entry = Activity{Status: "Successful", Description: fmt.Sprintf("Launching a new EC2 instance: i-%017x", n)}
		}
		entry.Age = step * time.Duration(n)
		g.logActivity(entry, g.zones[n%len(g.zones)])
	}
	for n := range g.config.WarmPool {
		g.logActivity(Activity{Status: "Successful", Description: fmt.Sprintf("Launching a new EC2 instance into warm pool: i-f%016x", n)}, g.zones[0])
	}
}

func (c *awsCall) activityMatcher() (func(*asgActivity) bool, *awsError) {
	ids := c.list("ActivityIds.member")
	if len(ids) > 50 {
		return nil, asgInvalid("The number of activity IDs exceeds the maximum of 50.")
	}
	var statuses []string
	bounds := map[string]time.Time{"StartTimeLowerBound": c.w.Now().Add(-asgMemory), "StartTimeUpperBound": c.w.Now()}
	for _, filter := range c.objects("Filters.member") {
		name := filter.get("Name")
		bound, malformed := time.Parse(time.RFC3339, filter.get("Values.member.1"))
		switch _, isBound := bounds[name]; {
		case name == "Status":
			statuses = filter.list("Values.member")
		case isBound && malformed == nil:
			bounds[name] = bound
		default:
			return nil, asgInvalid("The filter '%s' is invalid.", name)
		}
	}
	earliest, latest := bounds["StartTimeLowerBound"], bounds["StartTimeUpperBound"]
	return func(a *asgActivity) bool {
		return !a.started.Before(earliest) && !a.started.After(latest) &&
			(len(ids) == 0 || slices.Contains(ids, a.ID)) && (len(statuses) == 0 || slices.Contains(statuses, a.Status))
	}, nil
}

// describeScalingActivities lists the unfinished activities and then the rest,
// each newest first. A position is twice the number of entries left in one of
// the two lists, plus one for the first. An activity that finishes
// between two pages may be listed twice.
func (c *awsCall) describeScalingActivities() (any, *awsError) {
	g, err := c.findGroup(c.get("AutoScalingGroupName"))
	if err != nil {
		return nil, err
	}
	matches, err := c.activityMatcher()
	if err != nil {
		return nil, err
	}
	position, size, err := c.paging(100, 100)
	if err != nil {
		return nil, err
	}
	var reply struct {
		Activities []*asgActivity `xml:"Activities>member"`
		Next       string         `xml:"NextToken,omitempty"`
	}
	fits := func(a *asgActivity, position int) bool {
		if len(reply.Activities) == size {
			reply.Next = awsPageToken(position)
			return false
		}
		reply.Activities = append(reply.Activities, a)
		return true
	}
	log := &g.activities
	unfinished, finished := min(position/2, len(g.unfinished)), len(log.entries)
	if position == 0 {
		g.sweepUnfinished()
		unfinished = len(g.unfinished)
	} else if position%2 == 0 {
		unfinished, finished = 0, min(position/2-log.forgotten, finished)
	}
	for n := unfinished; n > 0; n-- {
		if a := g.unfinished[n-1]; a.End == "" && matches(a) && !fits(a, 2*n+1) {
			return reply, nil
		}
	}
	for n := finished; n > 0; n-- {
		if a := log.entries[n-1].value; a.End != "" && matches(a) && !fits(a, 2*(log.forgotten+n)) {
			break
		}
	}
	return reply, nil
}
