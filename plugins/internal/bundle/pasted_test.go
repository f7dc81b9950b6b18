package bundle

import (
	"bufio"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

type byLine = map[int]refusal.Class

func TestWhatPeoplePaste(t *testing.T) {
	for name, test := range map[string]struct {
		input string
		want  byLine
	}{
		"a code in the middle of a line": {
			"2026-01-05T08:00:00Z \x1b[31mERROR\x1b[0m no node, fleet said, \x1b[1mInsufficientVolumeCapacity\x1b[0m: new words",
			byLine{1: refusal.Capacity}},
		"the agent's log, whose other fields would mislead": {
			`2026-01-05T08:00:00Z [WARN] policy: status failed: target_config="map[mig_name:rate limit]" error="googleapi: Error 403: no"`,
			byLine{1: refusal.Permission}},
		"logs in JSON": {`{"@level":"error","@message":"unable to scale target","reason":"api error VcpuLimitExceeded: no"}
{"msg":"invalid state","err":"with fleet error(s), InsufficientInstanceCapacity: no"}
{"message":"api error Throttling: Rate exceeded","error":"exit status 1"}
{"jsonPayload":{"error":{"message":"Quota 'CPUS' exceeded."}}}
{"level":"error","error":"static credentials are empty","stack":"cut sh`,
			byLine{1: refusal.Quota, 2: refusal.Capacity, 3: refusal.Throttle, 4: refusal.Quota, 5: refusal.Permission}},
		"activities, of which only the failed count": {`{
    "Activities": [
        {
            "ActivityId": "1", "StatusCode": "Successful", "Description": "Launching a new EC2 instance"
        },
        {
            "ActivityId": "2", "StatusCode": "Failed",
            "StatusMessage": "Max spot instance count exceeded. Launching EC2 instance failed."
        },
        {
            "ActivityId": "3", "StatusCode": "Cancelled", "StatusMessage": "Client.InternalError: Client error on launch"
        }
    ]
}
RequestLimitExceeded`, byLine{6: refusal.Quota, 10: refusal.Permission, 15: refusal.Throttle}},
		"activities that all went well": {`{"Activities":[{"ActivityId":"1","StatusCode":"Successful"}]}`, byLine{}},
		"a fleet's reply and its history": {`{"FleetId": "fleet-1", "Errors": [
  {"ErrorCode": "SpotMaxPriceTooLow", "Lifecycle": "spot"},
  {"ErrorCode": "InvalidAMIID.NotFound"}]}
{"HistoryRecords": [
  {"EventType": "fleetRequestChange", "EventInformation": {"EventSubType": "active"}},
  {"EventType": "error", "EventInformation": {"EventSubType": "spotInstanceCountLimitExceeded"}}]}`,
			byLine{2: refusal.Capacity, 3: refusal.Config, 6: refusal.Quota}},
		"a list of messages": {"[\n  \"There is no Spot capacity available\",\n  null\n]", byLine{2: refusal.Capacity}},
		"gcloud's arrays": {`[
  {"error": {"code": "QUOTA_EXCEEDED", "message": "new words"}, "instanceActionDetails": {"action": "CREATING"}},
  {"currentAction": "NONE"},
  {"lastAttempt": {"errors": {"errors": [
    {"code": "ZONE_RESOURCE_POOL_EXHAUSTED", "errorDetails": [{"errorInfo": {"reason": "resource_availability"}}]}]}}}
]`, byLine{2: refusal.Quota, 5: refusal.Capacity}},
		"Google's reply, whose status stands in for an unknown reason": {`{"error": {"code": 403, "message": "no", "errors": [
  {"reason": "rateLimitExceeded"},
  {"reason": "new"}]}}`, byLine{2: refusal.Throttle, 3: refusal.Permission}},
		"a refused token": {`{"error":"invalid_grant","error_description":"Invalid JWT Signature."}`, byLine{1: refusal.Permission}},
		"gcloud's YAML": {`ERROR: (gcloud.compute.instances.create) Could not fetch resource:
---
code: ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS
errorDetails:
- localizedMessage:
    message: Try another zone.
message: The zone does not have
  enough resources.
Throttling`, byLine{3: refusal.Capacity, 9: refusal.Throttle}},
		"gcloud's table": {"INSTANCE_URL  ACTION    ERROR_CODE      ERROR_MESSAGE\nzones/a/b     CREATING  QUOTA_EXCEEDED  no",
			byLine{2: refusal.Quota}},
		"text that only looks like YAML": {"Failures:\nThrottling: Rate exceeded\nBlocked: no", byLine{2: refusal.Throttle, 3: refusal.Permission}},
		"an error of two lines":          {"VcpuLimitExceeded: no\n\tstatus code: 400, request id: 1", byLine{1: refusal.Quota}},
	} {
		for _, input := range []string{test.input, "\ufeff" + strings.ReplaceAll(test.input+"\n", "\n", "\r\n")} {
			got, err := classes(t, input)
			require.NoError(t, err, name)
			assert.Equal(t, test.want, got, name)
		}
	}
}

func TestAnAnswerDoesNotWaitForMoreInput(t *testing.T) {
	in, typed := io.Pipe()
	printed, out := io.Pipe()
	done := make(chan int)
	go func() { done <- Strategy().Run(t.Context(), []string{"explain", "-json"}, in, out, io.Discard) }()
	answers := bufio.NewScanner(printed)
	for _, input := range []string{"Throttling\n", "{\n  \"code\": \"Throttling\"\n}\n"} {
		_, err := io.WriteString(typed, input)
		require.NoError(t, err)
		require.True(t, answers.Scan())
		assert.Contains(t, answers.Text(), "throttle")
	}
	require.NoError(t, typed.Close())
	assert.Zero(t, <-done)
}
