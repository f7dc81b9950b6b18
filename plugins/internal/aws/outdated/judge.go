package outdated

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

const (
	// readInterval is how often the templates are read, and deniedInterval how
	// often by a role that may not.
	readInterval   = 30 * time.Second
	deniedInterval = 5 * time.Minute
	// readingLife is how long a reading outlasts calls that fail.
	readingLife = 5 * time.Minute
	// describeLag is how long EC2 may describe an older $Latest than it launches.
	describeLag = 5 * time.Minute
	// readTimeout leaves time for the rest of an observation.
	readTimeout = 3 * time.Second
)

// DescribeVersions is EC2's DescribeLaunchTemplateVersions.
type DescribeVersions func(context.Context, *ec2.DescribeLaunchTemplateVersionsInput, ...func(*ec2.Options)) (*ec2.DescribeLaunchTemplateVersionsOutput, error)

// Definition is what a pool would launch now.
type Definition struct {
	Templates []Template
	Offerings []refusal.Offering
}

// Verdict is a Judge's answer.
type Verdict struct {
	// Outdated is keyed by instance ID.
	Outdated map[string]string
	// Revision is empty unless the templates have been read.
	Revision string
	Warnings []string
}

// Judge finds the outdated instances of one pool.
type Judge struct {
	Describe DescribeVersions

	// versions is the last reading of the templates, and revision its digest.
	templates []Template
	versions  map[Template]version
	revision  string

	readAt, nextRead time.Time
	failure          error
	warnings         []string
	// listed says when each instance was first seen.
	listed map[string]sighting
}

type sighting struct {
	at time.Time
	// beforeReading is set once the templates have been read since. Until then the
	// instance may be of a version that the last reading had yet to hear of.
	beforeReading bool
}

// Compare makes calls only with resolve. The instances must have been listed first.
func (j *Judge) Compare(ctx context.Context, d Definition, instances []Instance, resolve bool) Verdict {
	if !resolve || !slices.Equal(d.Templates, j.templates) {
		*j = Judge{Describe: j.Describe, templates: d.Templates}
	}
	if resolve && len(d.Templates) > 0 {
		j.follow(ctx, instances)
	}
	verdict := Verdict{Outdated: map[string]string{}, Revision: j.revision, Warnings: j.warnings}
	for _, in := range instances {
		difference := cmp.Or(
			templateDifference(in, d.Templates, func(t Template) version { return j.meaningFor(in, t) }),
			offeringDifference(in.Offering, d.Offerings))
		if difference != "" {
			verdict.Outdated[in.ID] = difference
		}
	}
	return verdict
}

// meaningFor gives as much of a template's meaning as may be held against the instance.
func (j *Judge) meaningFor(in Instance, t Template) version {
	v, known := j.versions[t]
	seen := j.listed[in.ID]
	if !known || !seen.beforeReading || time.Since(j.readAt) > readingLife {
		return t.asWritten()
	}
	// Either the reading lags, or the instance's version has been deleted.
	if t.Version == "$Latest" && number(in.Version) > v.Number && j.readAt.Sub(seen.at) < describeLag {
		return version{TemplateID: v.TemplateID}
	}
	return v
}

// follow reads the templates when that is due, or when a new instance does not fit them.
func (j *Judge) follow(ctx context.Context, instances []Instance) {
	listed := make(map[string]sighting, len(instances))
	due := !time.Now().Before(j.nextRead)
	for _, in := range instances {
		seen, known := j.listed[in.ID]
		if !known {
			seen.at = time.Now()
			due = due || j.failure == nil && templateDifference(in, j.templates, func(t Template) version { return j.versions[t] }) != ""
		}
		listed[in.ID] = seen
	}
	if j.listed = listed; due {
		j.read(ctx)
	}
}

func (j *Judge) read(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	j.nextRead, j.warnings = time.Now().Add(readInterval), nil
	versions, inOrder := map[Template]version{}, []version{}
	for _, t := range j.templates {
		if _, done := versions[t]; done {
			continue
		}
		if versions[t], j.failure = j.resolve(ctx, t); j.failure != nil {
			j.fail()
			return
		}
		inOrder = append(inOrder, versions[t])
	}
	j.versions, j.revision, j.readAt = versions, aws.Revision(inOrder), time.Now()
	for id, seen := range j.listed {
		j.listed[id] = sighting{seen.at, true}
	}
}

func (j *Judge) fail() {
	const unseen = "instances of an earlier launch template version or image may not be found outdated"
	switch refused := aws.Refusals(j.failure)[0]; {
	case refused.Class == refusal.Permission:
		j.versions, j.nextRead = nil, time.Now().Add(deniedInterval)
		j.warnings = []string{"without ec2:DescribeLaunchTemplateVersions, " + unseen}
	case refused.Class.NeedsOperator() || time.Since(j.readAt) > readingLife:
		j.versions = nil
		j.warnings = []string{fmt.Sprintf("the launch template cannot be read (%s), so %s", cmp.Or(refused.Code, "no answer"), unseen)}
	}
}

func (j *Judge) resolve(ctx context.Context, t Template) (version, error) {
	v, err := j.describe(ctx, t, false)
	if err != nil || t.OwnImage || !strings.HasPrefix(v.Image, "resolve:ssm:") {
		v.Image = ""
		return v, err
	}
	resolved, err := j.describe(ctx, t, true)
	switch {
	case err == nil && strings.HasPrefix(resolved.Image, "ami-"):
		return resolved, nil
	case err != nil && !aws.Refusals(err)[0].Class.NeedsOperator():
		return version{}, err
	}
	j.warnings = []string{"the launch template's resolve:ssm image cannot be resolved, which needs ssm:GetParameters, " +
		"so instances of an earlier image are not found outdated"}
	v.Image = ""
	return v, nil
}

func (j *Judge) describe(ctx context.Context, t Template, resolveAlias bool) (version, error) {
	input := &ec2.DescribeLaunchTemplateVersionsInput{Versions: []string{cmp.Or(t.Version, "$Default")}, LaunchTemplateName: &t.Name}
	if t.ID != "" {
		input.LaunchTemplateId, input.LaunchTemplateName = &t.ID, nil
	}
	if resolveAlias {
		input.ResolveAlias = &resolveAlias
	}
	reply, err := aws.Classified(j.Describe(ctx, input, func(o *ec2.Options) { o.Retryer = aws.ReadRetryer }))
	if err != nil {
		return version{}, err
	}
	if len(reply.LaunchTemplateVersions) != 1 {
		return version{}, refusal.List{{Class: refusal.Transient, Message: "EC2 did not describe the one version that was asked for"}}
	}
	found := reply.LaunchTemplateVersions[0]
	v := version{TemplateID: awssdk.ToString(found.LaunchTemplateId), Number: awssdk.ToInt64(found.VersionNumber)}
	if found.LaunchTemplateData != nil {
		v.Image = awssdk.ToString(found.LaunchTemplateData.ImageId)
	}
	return v, nil
}
