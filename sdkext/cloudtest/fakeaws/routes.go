package fakeaws

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
)

type awsAction func(*awsCall) (any, *awsError)

var awsServices = map[string]struct {
	name    cloudtest.Service
	actions map[string]awsAction
}{
	"2016-11-15": {ServiceEC2, map[string]awsAction{
		"CreateFleet":                    (*awsCall).createFleet,
		"DescribeFleetHistory":           (*awsCall).describeFleetHistory,
		"DescribeFleetInstances":         (*awsCall).describeFleetInstances,
		"DescribeFleets":                 (*awsCall).describeFleets,
		"DescribeInstanceTypeOfferings":  (*awsCall).describeInstanceTypeOfferings,
		"DescribeInstanceTypes":          (*awsCall).describeInstanceTypes,
		"DescribeInstances":              (*awsCall).describeInstances,
		"DescribeLaunchTemplateVersions": (*awsCall).describeLaunchTemplateVersions,
		"DescribeSubnets":                (*awsCall).describeSubnets,
		"ModifyFleet":                    (*awsCall).modifyFleet,
		"RunInstances":                   (*awsCall).runInstances,
		"TerminateInstances":             (*awsCall).terminateInstances,
	}},
	"2011-01-01": {ServiceAutoScaling, map[string]awsAction{
		"CompleteLifecycleAction":             (*awsCall).completeLifecycleAction,
		"CreateOrUpdateTags":                  (*awsCall).createOrUpdateTags,
		"DeleteTags":                          (*awsCall).deleteTags,
		"DescribeAutoScalingGroups":           (*awsCall).describeAutoScalingGroups,
		"DescribeInstanceRefreshes":           (*awsCall).describeInstanceRefreshes,
		"DescribeLifecycleHooks":              (*awsCall).describeLifecycleHooks,
		"DescribeScalingActivities":           (*awsCall).describeScalingActivities,
		"DescribeTags":                        (*awsCall).describeTags,
		"DescribeWarmPool":                    (*awsCall).describeWarmPool,
		"RecordLifecycleActionHeartbeat":      (*awsCall).recordLifecycleActionHeartbeat,
		"SetDesiredCapacity":                  (*awsCall).setDesiredCapacity,
		"SetInstanceProtection":               (*awsCall).setInstanceProtection,
		"TerminateInstanceInAutoScalingGroup": (*awsCall).terminateInstanceInAutoScalingGroup,
		"UpdateAutoScalingGroup":              (*awsCall).updateAutoScalingGroup,
	}},
	"2011-06-15": {ServiceSTS, map[string]awsAction{
		"AssumeRole":        (*awsCall).assumeRole,
		"GetCallerIdentity": (*awsCall).getCallerIdentity,
	}},
}

var awsResourceFields = []string{
	"FleetId", "FleetId.1", "AutoScalingGroupName", "AutoScalingGroupNames.member.1", "Tags.member.1.ResourceId",
	"InstanceId", "InstanceId.1", "LaunchTemplateId", "LaunchTemplateName", "RoleArn",
	"LaunchTemplateConfigs.1.LaunchTemplateSpecification.LaunchTemplateId",
	"LaunchTemplateConfigs.1.LaunchTemplateSpecification.LaunchTemplateName",
}

// Serves claims the root path.
func (a *AWS) Serves(r *cloudtest.Request) bool { return r.Path == "/" || r.Path == "" }

// Route implements [cloudtest.Fake].
func (a *AWS) Route(r *cloudtest.Request) (cloudtest.Call, cloudtest.Handler) {
	if action, ok := strings.CutPrefix(r.Header.Get("X-Amz-Target"), sqsTargetPrefix); ok {
		return a.routeSQS(action, r.Body)
	}
	form, formErr := url.ParseQuery(string(r.Body))
	service, action := awsServices[form.Get("Version")], form.Get("Action")
	call := cloudtest.Call{Service: cmp.Or(service.name, ServiceEC2), Op: action}
	call.Write = call.Service != ServiceSTS && !strings.HasPrefix(action, "Describe") && form.Get("DryRun") != "true"
	for _, field := range awsResourceFields {
		call.Resource = cmp.Or(call.Resource, form.Get(field))
	}
	c := &awsCall{awsQuery: newAWSQuery(form), service: call.Service, action: action, resource: call.Resource}

	return call, func(r *cloudtest.Request) cloudtest.Response {
		serve := service.actions[action]
		switch {
		case formErr != nil:
			return awsErrorf("MalformedQueryString", "%v", formErr).response(c.service)
		case serve == nil:
			return awsErrorf("InvalidAction", "The action %s is not valid for this web service.", action).response(c.service)
		}
		if err := a.admit(c, r.Header.Get("Authorization")); err != nil {
			return err.response(c.service)
		}
		result, err := serve(c)
		if err != nil {
			return err.response(c.service)
		}
		if c.service != ServiceEC2 {
			result = awsResult{action, result}
		}
		return awsXML(http.StatusOK, action+"Response", result)
	}
}

// admit finds the call's region and caller, and applies rate limits and IAM.
func (a *AWS) admit(c *awsCall, authorization string) *awsError {
	_, credential, _ := strings.Cut(authorization, "Credential=")
	scope := strings.Split(credential, "/") // key, date, region, service, ...
	if len(scope) < 4 {
		return &awsError{http.StatusForbidden, "MissingAuthenticationToken", "Request is missing Authentication Token"}
	}
	c.awsRegion, c.caller = a.region(scope[2]), a.sessions[scope[0]]
	switch {
	case c.caller.role != "" && a.w.Now().After(c.caller.expires):
		return awsErrorf("ExpiredToken", "The security token included in the request is expired")
	case !c.takeRequestToken():
		return awsThrottled(c.service, c.action)
	case !c.authorized():
		return awsDenied(c.service, c.action, c.caller, c.deniedResource())
	case c.get("DryRun") == "true" && c.action != "RunInstances":
		return awsDryRunPassed()
	}
	return nil
}

// Failure implements [cloudtest.Fake].
func (a *AWS) Failure(c cloudtest.Call, status int, code, message string) cloudtest.Response {
	usual := &awsError{code: "InternalFailure", message: "An internal error has occurred"}
	throttled := awsThrottled(c.Service, c.Op)
	switch {
	case code == throttled.code, status == http.StatusTooManyRequests, code == "" && status == http.StatusBadRequest && c.Service != ServiceEC2:
		usual = throttled
	case status == http.StatusUnauthorized:
		usual = awsErrorf("AuthFailure", "AWS was not able to validate the provided access credentials")
	case status == http.StatusForbidden:
		usual = awsDenied(c.Service, c.Op, roleSession{}, c.Resource)
	case status < http.StatusInternalServerError:
		usual = awsErrorf("InvalidParameterValue", "A value specified in a parameter is not valid.")
	case status == http.StatusServiceUnavailable && c.Service == ServiceEC2:
		usual = awsErrorf("Unavailable", "The server is overloaded and can't handle the request.")
	case status == http.StatusServiceUnavailable:
		usual = awsErrorf("ServiceUnavailable", "The request has failed due to a temporary failure of the server.")
	case c.Service == ServiceEC2:
		usual.code = "InternalError"
	}
	// AWS never answers 429, so a test that asks for it gets AWS's own throttling.
	if status == http.StatusTooManyRequests {
		status = throttled.status
	}
	return (&awsError{status, cmp.Or(code, usual.code), cmp.Or(message, usual.message)}).response(c.Service)
}
