package fakeaws

import (
	"cmp"
	"net/http"
)

func awsDryRunPassed() *awsError {
	return &awsError{http.StatusPreconditionFailed, "DryRunOperation", "Request would have succeeded, but DryRun flag is set."}
}

// mayLaunch asks IAM for all that one launch needs.
func (c *awsCall) mayLaunch(s *launchSpec) *awsError {
	hasTags := c.has("TagSpecification") || len(s.template.Tags) > 0
	switch {
	case !c.policy.allows("ec2:RunInstances", c.launchResources(s)...):
		return awsDenied(ServiceEC2, "RunInstances", c.caller, "")
	case hasTags && !c.policy.allows("ec2:CreateTags", c.newInstanceResource()):
		return awsDenied(ServiceEC2, "CreateTags", c.caller, "")
	case s.template.InstanceProfile != "" && !c.policy.allows("iam:PassRole", passedRole(s.template.InstanceProfile)):
		return awsDenied("iam", "PassRole", c.caller, s.template.InstanceProfile)
	}
	return nil
}

// runInstances serves only dry runs, from a launch template.
func (c *awsCall) runInstances() (any, *awsError) {
	if c.get("DryRun") != "true" {
		c.w.Failf("RunInstances was called without DryRun")
		return nil, awsErrorf("UnsupportedOperation", "cloudtest launches only through fleets and groups")
	}
	t, err := c.findTemplate(c.get("LaunchTemplate.LaunchTemplateId"), c.get("LaunchTemplate.LaunchTemplateName"))
	if err != nil {
		return nil, err
	}
	version, err := t.version(cmp.Or(c.get("LaunchTemplate.Version"), "$Default"))
	if err != nil {
		return nil, err
	}
	if c.has("SubnetId") && (version.Subnet != "" || c.has("NetworkInterface")) {
		return nil, awsErrorf("InvalidParameterCombination", "Network interfaces and an instance-level subnet ID may not be specified on the same request")
	}
	subnet, err := c.findSubnet(cmp.Or(c.get("SubnetId"), c.get("NetworkInterface.1.SubnetId"), version.Subnet))
	if err != nil {
		return nil, err
	}
	spec := c.newLaunchSpec(version, c.get("InstanceType"), subnet, 1)
	return nil, cmp.Or(c.checkOffered(spec), c.mayLaunch(spec), awsDryRunPassed())
}
