package fakeaws

import (
	"slices"
	"time"
)

type asgRefresh struct {
	ID      string `xml:"InstanceRefreshId"`
	Group   string `xml:"AutoScalingGroupName"`
	Status  string
	Started string `xml:"StartTime"`
	Left    int    `xml:"InstancesToUpdate"`
}

// Refresh starts an instance refresh. After each pause, if the group is full,
// it terminates one of the present members, protected or not.
func (g *ASG) Refresh(pause time.Duration) {
	g.operate(func() {
		refresh, old := g.addRefresh("InProgress"), g.listed()
		refresh.Left, pause = len(old), max(pause, time.Second)
		var step func()
		step = func() {
			for len(old) > 0 && !old[0].counts() {
				old = old[1:]
			}
			switch refresh.Left = len(old); {
			case refresh.Status != "InProgress":
				return
			case g.capacity < g.config.Desired:
			case len(old) == 0:
				refresh.Status = "Successful"
				return
			default:
				g.terminate(old[0], "", "an instance was taken out of service in response to an instance refresh")
			}
			g.region.w.After(pause, step)
		}
		g.region.w.After(pause, step)
	})
}

// SetRefreshStatus gives the latest instance refresh a status such as "Baking",
// and adds one if there has been none. Any but "InProgress" ends its terminations.
func (g *ASG) SetRefreshStatus(status string) {
	g.operate(func() {
		if len(g.refreshes) == 0 {
			g.addRefresh(status)
		}
		g.refreshes[0].Status = status
	})
}

func (g *ASG) addRefresh(status string) *asgRefresh {
	refresh := &asgRefresh{ID: g.region.w.UUID(), Group: g.config.Name, Status: status, Started: asgSecond(g.region.w.Now())}
	g.refreshes = slices.Insert(g.refreshes, 0, refresh)
	return refresh
}

func (c *awsCall) describeInstanceRefreshes() (any, *awsError) {
	g, err := c.findGroup(c.get("AutoScalingGroupName"))
	if err != nil {
		return nil, err
	}
	ids := c.list("InstanceRefreshIds.member")
	asked := slices.DeleteFunc(slices.Clone(g.refreshes), func(r *asgRefresh) bool { return len(ids) > 0 && !slices.Contains(ids, r.ID) })
	page, next, err := awsPage(c, asked, awsFields[*asgRefresh]{}, 50, 100)
	return struct {
		Refreshes []*asgRefresh `xml:"InstanceRefreshes>member"`
		Next      string        `xml:"NextToken,omitempty"`
	}{page, next}, err
}
