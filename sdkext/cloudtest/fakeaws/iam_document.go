package fakeaws

import (
	"encoding/json"
	"slices"
	"strings"
)

// AttachPolicy allows only what IAM policy documents do, and the calls of
// STS. It knows Allow statements with Action, Resource and a Condition of the
// String and Arn operators. A call needs an allowance for each resource that it
// touches. An instance that EC2 does not list has no tags, so a condition on
// them denies it.
func (a *AWS) AttachPolicy(documents ...string) {
	a.w.Lock()
	defer a.w.Unlock()
	a.policy.allowed = nil
	a.policy.statements = []iamStatement{{Effect: "Allow", Action: iamValues{"sts:*"}, Resource: iamValues{"*"}}}
	for _, document := range documents {
		var policy struct{ Statement []iamStatement }
		if err := json.Unmarshal([]byte(document), &policy); err != nil {
			a.w.Failf("cannot read the policy: %v", err)
		}
		a.policy.statements = append(a.policy.statements, policy.Statement...)
	}
}

type iamStatement struct {
	Effect           string
	Action, Resource iamValues
	// Condition is keyed by operator, then by context key.
	Condition map[string]map[string]iamValues
}

// iamValues is written as one string or as a list.
type iamValues []string

// UnmarshalJSON implements [json.Unmarshaler].
func (v *iamValues) UnmarshalJSON(text []byte) error {
	if text[0] == '"' {
		text = slices.Concat([]byte("["), text, []byte("]"))
	}
	return json.Unmarshal(text, (*[]string)(v))
}

func (v iamValues) match(value string) bool {
	return slices.ContainsFunc(v, func(pattern string) bool { return awsGlob(pattern, value) })
}

// iamResource is an ARN with the context keys that IAM evaluates beside it.
type iamResource struct {
	arn     string
	context map[string][]string
}

func (p iamPolicy) documentAllows(action string, resources []iamResource) bool {
	if p.statements == nil {
		return true
	}
	if len(resources) == 0 {
		resources = []iamResource{{arn: "*"}}
	}
	for _, r := range resources {
		if !slices.ContainsFunc(p.statements, func(s iamStatement) bool { return s.allows(action, r) }) {
			return false
		}
	}
	return true
}

func (s iamStatement) allows(action string, r iamResource) bool {
	for operator, tests := range s.Condition {
		for key, wanted := range tests {
			if !iamConditionHolds(operator, wanted, r.context[key]) {
				return false
			}
		}
	}
	return s.Effect == "Allow" && s.Action.match(action) && s.Resource.match(r.arn)
}

func iamConditionHolds(operator string, wanted iamValues, actual []string) bool {
	switch operator {
	case "StringEquals":
		return len(actual) == 1 && slices.Contains(wanted, actual[0])
	case "StringLike", "ArnEquals", "ArnLike":
		return len(actual) == 1 && wanted.match(actual[0])
	case "ForAllValues:StringLike":
		return !slices.ContainsFunc(actual, func(value string) bool { return !wanted.match(value) })
	}
	return false
}

// resources lists what the call touches, if IAM can tell.
func (c *awsCall) resources() []iamResource {
	switch {
	case c.policy.statements == nil:
		return nil
	case strings.HasPrefix(c.action, "Describe"):
		return []iamResource{{"*", map[string][]string{"aws:RequestedRegion": {c.name}}}}
	case c.service == ServiceSQS:
		return []iamResource{{arn: "arn:aws:sqs:" + c.name + ":" + Account + ":" + c.resource}}
	case c.service == ServiceAutoScaling:
		return c.groupResources()
	case c.action == "ModifyFleet":
		return []iamResource{c.ec2Resource("fleet/" + c.get("FleetId"))}
	case c.action == "TerminateInstances":
		return awsMap(c.list("InstanceId"), c.instanceResource)
	case c.action != "CreateFleet":
		return nil
	}
	resources := []iamResource{c.ec2Resource("fleet/*"), c.newInstanceResource()}
	// A request that cannot be parsed is refused later, for its own reason.
	pools, _ := c.parsePools("LaunchTemplateConfigs", fleetInstant)
	for _, p := range pools {
		resources = append(resources, c.ec2Resource("launch-template/"+p.template.ID), c.ec2Resource("subnet/"+p.subnet.id))
	}
	return resources
}

func (c *awsCall) groupResources() []iamResource {
	g := c.groups[c.resource]
	if m := c.groupMembers[c.resource]; m != nil {
		g = m.owner
	}
	if g == nil {
		return nil
	}
	keys := awsMap(c.objects("Tags.member"), func(tag awsQuery) string { return tag.get("Key") })
	return []iamResource{{g.arn, map[string][]string{"aws:TagKeys": keys}}}
}

func (c *awsCall) ec2Resource(name string) iamResource {
	return iamResource{"arn:aws:ec2:" + c.name + ":" + Account + ":" + name, map[string][]string{}}
}

func (c *awsCall) instanceResource(id string) iamResource {
	r := c.ec2Resource("instance/" + id)
	if i := c.instances[id]; c.lists(i) {
		r.context["ec2:InstanceProfile"] = []string{"arn:aws:iam::" + Account + ":instance-profile/" + i.template.InstanceProfile}
		for key, value := range i.tags {
			r.context["aws:ResourceTag/"+key] = []string{value}
		}
	}
	return r
}

func (c *awsCall) newInstanceResource() iamResource {
	r := c.ec2Resource("instance/*")
	r.context["ec2:CreateAction"] = []string{"RunInstances"}
	for _, specification := range c.objects("TagSpecification") {
		for _, tag := range specification.objects("Tag") {
			r.context["aws:RequestTag/"+tag.get("Key")] = []string{tag.get("Value")}
		}
	}
	return r
}

// launchResources leaves out the security groups, which the fake does not have.
func (c *awsCall) launchResources(p *launchSpec) []iamResource {
	if c.policy.statements == nil {
		return nil
	}
	return []iamResource{
		c.newInstanceResource(), c.ec2Resource("volume/*"), c.ec2Resource("network-interface/*"),
		c.ec2Resource("launch-template/" + p.template.ID), c.ec2Resource("subnet/" + p.subnet.id),
		{"arn:aws:ec2:" + c.name + "::image/" + ec2Image, map[string][]string{"ec2:Owner": {Account}}},
	}
}

// passedRole takes an instance profile to be named as its role.
func passedRole(profile string) iamResource {
	return iamResource{"arn:aws:iam::" + Account + ":role/" + profile, map[string][]string{"iam:PassedToService": {"ec2.amazonaws.com"}}}
}
