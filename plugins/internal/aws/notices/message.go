package notices

import (
	"encoding/json"
	"regexp"
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

// warningLife is far longer than a warned instance runs. One that outlives its
// warning was stopped and has been started again, and must not be drained.
const warningLife = 10 * time.Minute

var (
	instanceIDForm = regexp.MustCompile(`^i-[0-9a-f]{8,32}$`)
	endingStates   = []string{"stopping", "stopped", "shutting-down", "terminated"}
)

// message is an EventBridge event, or what a lifecycle hook sends by itself.
type message struct {
	lifecycleAction
	Source     string `json:"source"`
	DetailType string `json:"detail-type"`
	Time       string `json:"time"`
	Detail     detail `json:"detail"`
}

type lifecycleAction struct {
	Instance   string `json:"EC2InstanceId"`
	Transition string `json:"LifecycleTransition"`
}

type detail struct {
	lifecycleAction
	InstanceID string `json:"instance-id"`
	State      string `json:"state"`

	Service  string `json:"service"`
	Category string `json:"eventTypeCategory"`
	Status   string `json:"statusCode"`
	Entities []struct {
		Value  string `json:"entityValue"`
		Status string `json:"status"`
	} `json:"affectedEntities"`
}

// parse gives nothing for a body that it does not know.
func parse(body string, now time.Time) []provider.Notice {
	var m message
	if json.Unmarshal([]byte(body), &m) != nil {
		return nil
	}
	switch m.Source + ": " + m.DetailType {
	case "aws.ec2: EC2 Spot Instance Interruption Warning":
		if sent, err := time.Parse(time.RFC3339, m.Time); err != nil || now.Sub(sent) <= warningLife {
			return about(provider.Interruption, m.Detail.InstanceID)
		}
	case "aws.ec2: EC2 Instance Rebalance Recommendation":
		return about(provider.AtRisk, m.Detail.InstanceID)
	case "aws.ec2: EC2 Instance State-change Notification":
		if slices.Contains(endingStates, m.Detail.State) {
			return about(provider.Changed, m.Detail.InstanceID)
		}
	case "aws.health: AWS Health Event":
		return m.Detail.maintenance()
	case "aws.autoscaling: EC2 Instance-terminate Lifecycle Action":
		return m.Detail.termination()
	default:
		return m.termination()
	}
	return nil
}

// maintenance passes over the updates that AWS sends when the work is done or called off.
func (d detail) maintenance() (notices []provider.Notice) {
	if d.Service != "EC2" || d.Category != "scheduledChange" || d.Status == "closed" {
		return nil
	}
	for _, entity := range d.Entities {
		if entity.Status != "RESOLVED" {
			notices = append(notices, about(provider.Maintenance, entity.Value)...)
		}
	}
	return notices
}

func (a lifecycleAction) termination() []provider.Notice {
	if a.Transition != "autoscaling:EC2_INSTANCE_TERMINATING" {
		return nil
	}
	return about(provider.Changed, a.Instance)
}

func about(kind provider.NoticeKind, id string) []provider.Notice {
	if !instanceIDForm.MatchString(id) {
		return nil
	}
	return []provider.Notice{{MachineID: id, Kind: kind}}
}
