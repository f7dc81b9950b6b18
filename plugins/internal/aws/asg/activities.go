package asg

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/catalog"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

const (
	// activityLookBack covers a few of a failing group's own retries.
	activityLookBack = 5 * time.Minute
	// maxActivityPages matters because AWS keeps six weeks of activities, and
	// paging through them gets the whole account throttled.
	maxActivityPages = 3
	// refreshInterval spares most idle evaluations a second call.
	refreshInterval = 30 * time.Second
)

// activities finds why a group is short.
type activities struct {
	failures aws.Failures
	warning  string
}

func (a *activities) causes(ctx context.Context, client *autoscaling.Client, name string, offerings []refusal.Offering, since time.Time) refusal.List {
	cutoff := a.failures.Cutoff(since, activityLookBack)
	read, err := readActivities(ctx, client, name, func(activity types.Activity) bool {
		return failedLaunch(activity) || finished(activity) && awssdk.ToTime(activity.StartTime).Before(cutoff)
	})
	switch {
	case err == nil:
		a.warning = ""
		a.failures.Replace(launchFailures(read, offerings))
	case aws.Refusals(err).Has(refusal.Permission):
		a.warning = "without autoscaling:DescribeScalingActivities, a failed launch shows only after launch_timeout"
	}
	return a.failures.Current(cutoff)
}

// readActivities stops after the page that holds an activity for which enough
// is true. Those in progress come first, and then the newest.
func readActivities(ctx context.Context, client *autoscaling.Client, name string, enough func(types.Activity) bool) ([]types.Activity, error) {
	var read []types.Activity
	pages := autoscaling.NewDescribeScalingActivitiesPaginator(client, &autoscaling.DescribeScalingActivitiesInput{AutoScalingGroupName: &name})
	for range maxActivityPages {
		page, err := aws.Classified(pages.NextPage(ctx, retryRead))
		if err != nil {
			return nil, err
		}
		read = append(read, page.Activities...)
		if !pages.HasMorePages() || slices.ContainsFunc(page.Activities, enough) {
			break
		}
	}
	return read, nil
}

func isLaunch(activity types.Activity) bool {
	description := strings.ToLower(awssdk.ToString(activity.Description))
	return strings.HasPrefix(description, "launching") && !strings.Contains(description, "into warm pool")
}

// finished ignores Progress, which is 100 for a failure too.
func finished(activity types.Activity) bool {
	return activity.StatusCode == types.ScalingActivityStatusCodeSuccessful ||
		activity.StatusCode == types.ScalingActivityStatusCodeFailed ||
		activity.StatusCode == types.ScalingActivityStatusCodeCancelled
}

func failedLaunch(activity types.Activity) bool {
	return isLaunch(activity) && finished(activity) && activity.StatusCode != types.ScalingActivityStatusCodeSuccessful
}

func launchFailures(read []types.Activity, offerings []refusal.Offering) []aws.Failure {
	var failures []aws.Failure
	for _, activity := range read {
		if !failedLaunch(activity) {
			continue
		}
		// The end has only whole seconds, and so may precede the start.
		at := awssdk.ToTime(activity.StartTime)
		if end := awssdk.ToTime(activity.EndTime); end.After(at) {
			at = end
		}
		message := cmp.Or(awssdk.ToString(activity.StatusMessage), awssdk.ToString(activity.Description))
		failures = append(failures, aws.Failure{At: at, Refusal: catalog.Refuse("", message, candidates(activity, offerings)...)})
	}
	return failures
}

// candidates puts the offerings where the activity's details say it happened.
func candidates(activity types.Activity, offerings []refusal.Offering) []refusal.Offering {
	var details struct {
		Zone   string `json:"Availability Zone"`
		Subnet string `json:"Subnet ID"`
	}
	if json.Unmarshal([]byte(awssdk.ToString(activity.Details)), &details) != nil || details.Zone == "" {
		return offerings
	}
	placed := slices.Clone(offerings)
	for i := range placed {
		placed[i].Zone, placed[i].Subnet = details.Zone, details.Subnet
	}
	return placed
}

// refresh watches for an instance refresh, which scaling would fight.
type refresh struct {
	// active describes the refresh under way, if any.
	active  string
	warning string
	readAt  time.Time
}

// read keeps the last answer if the call fails, rather than freeze the group.
func (r *refresh) read(ctx context.Context, client *autoscaling.Client, name string, fresh bool) {
	if !fresh && r.active == "" && time.Since(r.readAt) < refreshInterval {
		return
	}
	r.readAt = time.Now()
	reply, err := aws.Classified(client.DescribeInstanceRefreshes(ctx,
		&autoscaling.DescribeInstanceRefreshesInput{AutoScalingGroupName: &name, MaxRecords: new(int32(1))}, retryRead))
	if err != nil {
		if aws.Refusals(err).Has(refusal.Permission) {
			r.active, r.warning = "", "without autoscaling:DescribeInstanceRefreshes, scaling does not wait for an instance refresh"
		}
		return
	}
	r.active, r.warning = "", ""
	for _, latest := range reply.InstanceRefreshes {
		switch latest.Status {
		case types.InstanceRefreshStatusPending, types.InstanceRefreshStatusInProgress, types.InstanceRefreshStatusBaking,
			types.InstanceRefreshStatusCancelling, types.InstanceRefreshStatusRollbackInProgress:
			r.active = fmt.Sprintf("instance refresh %s is under way", awssdk.ToString(latest.InstanceRefreshId))
		default:
		}
	}
}
