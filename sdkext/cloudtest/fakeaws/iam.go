package fakeaws

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
)

// StockASGActions returns what the built-in aws-asg target's role allows, for
// [AWS.AllowOnly].
func StockASGActions() []string {
	return []string{
		"autoscaling:UpdateAutoScalingGroup",
		"autoscaling:DescribeScalingActivities",
		"autoscaling:DescribeAutoScalingGroups",
		"autoscaling:CreateOrUpdateTags",
		"autoscaling:TerminateInstanceInAutoScalingGroup",
		"autoscaling:DescribeInstanceRefreshes",
	}
}

// AllowOnly denies all but the given IAM actions, such as "ec2:Describe*", and
// those of STS. "*" allows everything again.
//
// An instant fleet also needs ec2:RunInstances, ec2:CreateTags if it has tags,
// and iam:PassRole if its template has an instance profile. Their lack shows
// only in the fleet's errors.
func (a *AWS) AllowOnly(actions ...string) {
	a.w.Lock()
	defer a.w.Unlock()
	a.policy.allowed, a.policy.statements = append([]string{"sts:*"}, actions...), nil
}

// Deny denies IAM actions, and returns the function that lifts the denial.
func (a *AWS) Deny(actions ...string) (lift func()) {
	a.w.Lock()
	defer a.w.Unlock()
	denial := new(slices.Clone(actions))
	a.policy.denials = append(a.policy.denials, denial)
	return func() {
		a.w.Lock()
		defer a.w.Unlock()
		a.policy.denials = slices.DeleteFunc(a.policy.denials, func(d *[]string) bool { return d == denial })
	}
}

type iamPolicy struct {
	// allowed is nil while everything is.
	allowed []string
	denials []*[]string
	// statements is nil unless a policy document applies.
	statements []iamStatement
}

func (p iamPolicy) allows(action string, resources ...iamResource) bool {
	covers := func(pattern string) bool { return awsGlob(strings.ToLower(pattern), strings.ToLower(action)) }
	denied := slices.ContainsFunc(p.denials, func(d *[]string) bool { return slices.ContainsFunc(*d, covers) })
	return !denied && (p.allowed == nil || slices.ContainsFunc(p.allowed, covers)) && p.documentAllows(action, resources)
}

func (c *awsCall) authorized() bool {
	if role := c.behavior.RequiredRole; role != "" && role != c.caller.role && c.service != ServiceSTS {
		return false
	}
	// RunInstances is judged once its template and subnet have been found.
	return c.action == "GetCallerIdentity" || c.action == "RunInstances" || c.policy.allows(string(c.service)+":"+c.action, c.resources()...)
}

// deniedResource names a group by its ARN, as IAM does.
func (c *awsCall) deniedResource() string {
	if c.service == ServiceAutoScaling && !strings.HasPrefix(c.action, "Describe") {
		if groups := c.groupResources(); len(groups) > 0 {
			return groups[0].arn
		}
	}
	return c.resource
}

func awsDenied(service cloudtest.Service, action string, caller roleSession, resource string) *awsError {
	message := fmt.Sprintf("User: %s is not authorized to perform: %s:%s on resource: %s because no identity-based policy allows the %[2]s:%[3]s action",
		caller.arn(), service, action, cmp.Or(resource, "*"))
	if service == ServiceAutoScaling || service == ServiceSTS || service == ServiceSQS {
		return &awsError{http.StatusForbidden, "AccessDenied", message}
	}
	return &awsError{http.StatusForbidden, "UnauthorizedOperation", "You are not authorized to perform this operation. " + message}
}

// roleSession is an assumed role. The zero value is the user of any other key.
type roleSession struct {
	role, name string
	expires    time.Time
}

func (s roleSession) account() string {
	if s.role == "" {
		return Account
	}
	return strings.Split(s.role, ":")[4]
}

func (s roleSession) arn() string {
	if s.role == "" {
		return "arn:aws:iam::" + Account + ":user/cloudtest"
	}
	return fmt.Sprintf("arn:aws:sts::%s:assumed-role/%s/%s", s.account(), s.role[strings.LastIndexByte(s.role, '/')+1:], s.name)
}

func (c *awsCall) getCallerIdentity() (any, *awsError) {
	return struct {
		Account, Arn string
		UserID       string `xml:"UserId"`
	}{c.caller.account(), c.caller.arn(), "AIDACLOUDTEST"}, nil
}

func (c *awsCall) assumeRole() (any, *awsError) {
	lifetime := time.Duration(c.number("DurationSeconds", 3600)) * time.Second
	s := roleSession{role: c.get("RoleArn"), name: c.get("RoleSessionName"), expires: c.w.Now().Add(lifetime)}
	if !awsGlob("arn:*:iam::*:role/?*", s.role) {
		return nil, awsErrorf("ValidationError", "%s is invalid", s.role)
	}
	// Credentials are of one partition, which is that of the role.
	if !strings.HasPrefix(s.role, "arn:"+awsPartition(c.name)+":") {
		return nil, &awsError{http.StatusForbidden, "InvalidClientTokenId", "The security token included in the request is invalid."}
	}
	if c.get("ExternalId") != c.behavior.ExternalID && c.behavior.ExternalID != "" {
		return nil, awsDenied(c.service, c.action, c.caller, s.role)
	}
	key := fmt.Sprintf("ASIACLOUDTEST%07d", c.nextSerial())
	c.sessions[key] = s
	return struct {
		Key     string `xml:"Credentials>AccessKeyId"`
		Secret  string `xml:"Credentials>SecretAccessKey"`
		Token   string `xml:"Credentials>SessionToken"`
		Expires string `xml:"Credentials>Expiration"`
		Arn     string `xml:"AssumedRoleUser>Arn"`
	}{key, "cloudtest", "cloudtest", awsTime(s.expires), s.arn()}, nil
}

func awsPartition(region string) string {
	switch {
	case strings.HasPrefix(region, "us-gov-"):
		return "aws-us-gov"
	case strings.HasPrefix(region, "cn-"):
		return "aws-cn"
	}
	return "aws"
}
