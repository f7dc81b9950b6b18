package fakeaws

import (
	"cmp"
	"slices"
	"time"
)

const (
	asgTerminatingTransition = "autoscaling:EC2_INSTANCE_TERMINATING"
	asgWarmedWait            = "Warmed:Pending:Wait"
)

// ASGHook is a termination lifecycle hook that waits for a client. It holds every
// termination, the client's own too, while the machine runs on. Work on the
// machine is harm if the client completes the action, or if the action times out
// and the client had caused the termination.
type ASGHook struct {
	// Name is empty if the group has no such hook.
	Name string
	// HeartbeatTimeout defaults to an hour.
	HeartbeatTimeout time.Duration
	// Direct sends its messages straight to the queues, not through EventBridge.
	Direct bool
}

func (h ASGHook) timeout() time.Duration { return cmp.Or(h.HeartbeatTimeout, time.Hour) }

// globalTimeout is the longest that heartbeats can keep an instance waiting.
func (h ASGHook) globalTimeout() time.Duration { return min(48*time.Hour, 100*h.timeout()) }

// asgAction is a member's wait in the group's ASGHook.
type asgAction struct {
	began, expires time.Time
	blame          string
	done           func()
}

// HookTimeouts returns how many waits in the group's Hook have run out.
func (g *ASG) HookTimeouts() int {
	g.region.w.Lock()
	defer g.region.w.Unlock()
	return g.hookTimeouts
}

// awaitHooks calls proceed once every termination hook has let the member go.
func (g *ASG) awaitHooks(m *asgMember, blame string, proceed func()) {
	var holding int
	done := func() {
		if holding--; holding == 0 {
			proceed()
		}
	}
	if g.config.TerminateHook > 0 {
		holding++
		g.region.w.After(g.config.TerminateHook, done)
	}
	if g.config.Hook.Name != "" {
		holding++
		m.action = &asgAction{began: g.region.w.Now(), blame: blame, done: done}
		g.renewAction(m)
		g.announceAction(m)
	}
}

func (g *ASG) renewAction(m *asgMember) {
	w, action := g.region.w, m.action
	action.expires = slices.MinFunc([]time.Time{
		w.Now().Add(g.config.Hook.timeout()), action.began.Add(g.config.Hook.globalTimeout()),
	}, time.Time.Compare)
	w.At(action.expires, func() {
		if m.action == action && !w.Now().Before(action.expires) {
			g.hookTimeouts++
			g.endAction(m, action.blame)
		}
	})
}

func (g *ASG) endAction(m *asgMember, blame string) {
	if blame != "" {
		g.region.w.KillMachine(m.machine, blame)
	}
	done := m.action.done
	m.action = nil
	done()
}

func (g *ASG) announceAction(m *asgMember) {
	detail := map[string]any{
		"EC2InstanceId": m.id, "AutoScalingGroupName": g.config.Name, "LifecycleHookName": g.config.Hook.Name,
		"LifecycleActionToken": g.region.w.UUID(), "LifecycleTransition": asgTerminatingTransition,
		"Origin": "AutoScalingGroup", "Destination": "EC2",
	}
	if m.reused {
		detail["Destination"] = "WarmPool"
	}
	if !g.config.Hook.Direct {
		g.region.emit("aws.autoscaling", "EC2 Instance-terminate Lifecycle Action", []string{g.arn}, detail)
		return
	}
	detail["Service"], detail["AccountId"] = "AWS Auto Scaling", Account
	detail["Time"], detail["RequestId"] = awsTime(g.region.w.Now()), awsRequestID
	g.region.sendToQueues(detail)
}

// waitingMember finds an action by instance ID. The fake does not take tokens.
func (c *awsCall) waitingMember() (*asgMember, *awsError) {
	g, err := c.findGroup(c.get("AutoScalingGroupName"))
	if err != nil {
		return nil, err
	}
	m := c.groupMembers[c.get("InstanceId")]
	if m == nil || m.owner != g || m.action == nil || c.get("LifecycleHookName") != g.config.Hook.Name {
		return nil, asgInvalid("No active Lifecycle Action found with instance ID %s", c.get("InstanceId"))
	}
	return m, nil
}

func (c *awsCall) recordLifecycleActionHeartbeat() (any, *awsError) {
	m, err := c.waitingMember()
	if err != nil {
		return nil, err
	}
	m.owner.renewAction(m)
	return struct{}{}, nil
}

func (c *awsCall) completeLifecycleAction() (any, *awsError) {
	if result := c.get("LifecycleActionResult"); result != "CONTINUE" && result != "ABANDON" {
		return nil, asgInvalid("LifecycleActionResult must be CONTINUE or ABANDON.")
	}
	m, err := c.waitingMember()
	if err != nil {
		return nil, err
	}
	m.owner.endAction(m, c.action)
	return struct{}{}, nil
}

func (c *awsCall) describeLifecycleHooks() (any, *awsError) {
	g, err := c.findGroup(c.get("AutoScalingGroupName"))
	if err != nil {
		return nil, err
	}
	type hook struct {
		LifecycleHookName, AutoScalingGroupName, LifecycleTransition string
		HeartbeatTimeout, GlobalTimeout                              int
	}
	var hooks []hook
	add := func(h ASGHook, transition string) {
		if names := c.list("LifecycleHookNames.member"); len(names) == 0 || slices.Contains(names, h.Name) {
			hooks = append(hooks, hook{h.Name, g.config.Name, transition, int(h.timeout().Seconds()), int(h.globalTimeout().Seconds())})
		}
	}
	if g.config.LaunchHook > 0 {
		add(ASGHook{Name: "launch"}, "autoscaling:EC2_INSTANCE_LAUNCHING")
	}
	if g.config.TerminateHook > 0 {
		add(ASGHook{Name: "terminate"}, asgTerminatingTransition)
	}
	if g.config.Hook.Name != "" {
		add(g.config.Hook, asgTerminatingTransition)
	}
	return struct {
		Hooks []hook `xml:"LifecycleHooks>member"`
	}{hooks}, nil
}

// describeWarmPool lists only the members that wait on their way back to it.
func (c *awsCall) describeWarmPool() (any, *awsError) {
	g, err := c.findGroup(c.get("AutoScalingGroupName"))
	if err != nil {
		return nil, err
	}
	waiting := slices.DeleteFunc(g.listed(), func(m *asgMember) bool { return !m.reused || m.lifecycleState != asgTerminatingWait })
	page, next, err := awsPage(c, waiting, awsFields[*asgMember]{}, 50, 50)
	return struct {
		Instances []wireASGInstance `xml:"Instances>member"`
		Next      string            `xml:"NextToken,omitempty"`
	}{awsMap(page, func(m *asgMember) wireASGInstance {
		i := m.wireMember()
		i.LifecycleState = asgWarmedWait
		return i
	}), next}, err
}
