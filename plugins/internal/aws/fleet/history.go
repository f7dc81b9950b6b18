package fleet

import (
	"context"
	"slices"
	"strings"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/catalog"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

const (
	// historySpan covers one repeat of a lasting error, which a fleet records
	// about every 15 minutes.
	historySpan = 20 * time.Minute
	// historyDelay is how late a record may appear, with a margin.
	historyDelay    = 45 * time.Second
	maxHistoryPages = 5
	// deniedRetry is how often a read that the role may not make is tried again.
	deniedRetry = 10 * time.Minute
)

// history finds why a maintain fleet is short.
type history struct {
	failures aws.Failures
	denied   bool
	readAt   time.Time
}

// read takes the whole span each time, so that late records need no cursor. If
// it fails, the last reading stands. The SDK has no paginator for this call.
func (h *history) read(ctx context.Context, r *region, fleetID string, offerings []refusal.Offering, failing bool) {
	if h.denied && time.Since(h.readAt) < deniedRetry {
		return
	}
	h.readAt = time.Now()
	input := &ec2.DescribeFleetHistoryInput{
		FleetId:    &fleetID,
		StartTime:  new(h.failures.Cutoff(time.Time{}, historySpan)),
		MaxResults: new(int32(pageSize)),
	}
	var records []types.HistoryRecordEntry
	for range maxHistoryPages {
		page, err := aws.Classified(r.ec2.DescribeFleetHistory(ctx, input, retryRead))
		if h.denied = aws.Refusals(err).Has(refusal.Permission); err != nil {
			return
		}
		records = append(records, page.HistoryRecords...)
		if input.NextToken = page.NextToken; awssdk.ToString(page.NextToken) == "" {
			break
		}
	}
	h.failures.Replace(launchFailures(records, offerings, failing))
}

// The sub-types that tell of a failed launch. An error stops the fleet, whereas
// a notice concerns one launch specification, and the fleet goes on to others.
var (
	errorSubTypes = []string{
		"spotFleetRequestConfigurationInvalid", "spotInstanceCountLimitExceeded",
		"allLaunchSpecsTemporarilyBlacklisted", "iamFleetRoleInvalid", "fleetProgressHalted",
	}
	noticeSubTypes = []string{"launchSpecTemporarilyBlacklisted", "launchSpecUnusable"}
)

func launchFailures(records []types.HistoryRecordEntry, offerings []refusal.Offering, failing bool) []aws.Failure {
	var failures []aws.Failure
	for _, record := range records {
		if record.EventInformation == nil || record.Timestamp == nil {
			continue
		}
		subType := awssdk.ToString(record.EventInformation.EventSubType)
		// Records do not spell their types as the SDK's constants do.
		isError := strings.HasSuffix(string(record.EventType), "error") || slices.Contains(errorSubTypes, subType)
		if isError || slices.Contains(noticeSubTypes, subType) {
			failing = failing || isError
			failures = append(failures, aws.Failure{
				At:      *record.Timestamp,
				Refusal: catalog.Refuse(subType, awssdk.ToString(record.EventInformation.EventDescription), offerings...),
			})
		}
	}
	if !failing {
		return nil
	}
	return failures
}

// causes gives the current reasons for a shortfall.
func (h *history) causes(since time.Time, failing bool) refusal.List {
	current := h.failures.Current(h.failures.Cutoff(since, historySpan))
	if len(current) > 0 || !failing || time.Since(since) < historyDelay {
		return current
	}
	// A fleet that has given up on its launch specifications writes nothing
	// new when it is asked for more. Its status shows that the cause stands.
	if latest := h.failures.Latest(); len(latest) > 0 {
		return latest
	}
	return refusal.List{{Class: refusal.Unknown, Message: "the fleet's activity status is error, and its history gives no cause"}}
}
