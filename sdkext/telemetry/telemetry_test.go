package telemetry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

var quota = refusal.Refusal{Class: refusal.Quota, Code: "QUOTA_EXCEEDED"}

// recording gives a recorder that records without a socket, for virtual time.
func recording() *Recorder {
	r := New("fake", hclog.NewNullLogger())
	r.on = true
	return r
}

// values keys the samples as in "goal batch".
func values(r *Recorder) map[string]float64 {
	found := map[string]float64{}
	for _, s := range r.samples() {
		found[strings.Join(slices.Concat([]string{strings.TrimPrefix(s.name, namespace+"_")}, s.values[1:]), " ")] = s.value
	}
	return found
}

func batch(pools ...string) ledger.Group {
	g := ledger.Group{Name: "batch", Goal: 10, Counts: ledger.Counts{Count: 6}}
	for _, name := range pools {
		g.Pools = append(g.Pools, ledger.Pool{Name: name})
	}
	return g
}

func TestCheckWarnsOfAddressesThatCannotWork(t *testing.T) {
	assert.Empty(t, Check(map[string]string{keyPrometheus: ":0", keyStatsd: " [::1]:8125 ", keyDogStatsd: ""}))
	for _, bad := range []string{"8125", "localhost", "udp://127.0.0.1:8125", "127.0.0.1:70000", "127.0.0.1:0"} {
		warnings := Check(map[string]string{keyStatsd: bad})
		require.Len(t, warnings, 1, bad)
		assert.Equal(t, keyStatsd, warnings[0].Key)
		assert.Contains(t, warnings[0].Message, bad)
	}
}

func TestWithoutASinkNothingIsKeptOrStarted(t *testing.T) {
	before := runtime.NumGoroutine()
	r := New("fake", hclog.NewNullLogger())
	r.Configure(map[string]string{keyStatsd: "no port"})
	record := batch("spot")
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		r.Report(record, true)
		r.PoolRead(Group{Name: "batch"}, "spot")
		r.Refused(Group{Name: "batch"}, "spot", quota)
		r.Decided(Decision{Group: "batch"})
	}))
	assert.Equal(t, map[string]float64{"up": 1}, values(r))
	assert.LessOrEqual(t, runtime.NumGoroutine(), before)
}

func TestHoldsAndAgesFollowTheClockWithoutAReport(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, record := recording(), batch("spot", "standard")
		record.Holds = []refusal.Hold{{Refusal: quota, Pool: "spot", At: time.Now(), Until: time.Now().Add(time.Minute)}}
		record.Blocked = &record.Holds[0]
		r.Refused(Group{Name: "batch"}, "spot", quota)
		r.Report(record, true)

		time.Sleep(20 * time.Second)
		r.PoolRead(Group{Name: "batch"}, "spot")
		assert.Subset(t, values(r), map[string]float64{
			"shortfall batch": 4, "blocked batch": 1, "nomad_read_age_seconds batch": 20,
			"holds batch spot quota QUOTA_EXCEEDED": 1, "refusals_total batch spot quota QUOTA_EXCEEDED": 1,
			"next_try_seconds batch spot": 40, "next_try_seconds batch standard": 0,
			"read_age_seconds batch spot": 0, "read_age_seconds batch standard": 20,
		})

		time.Sleep(time.Minute)
		assert.Subset(t, values(r), map[string]float64{
			"blocked batch": 0, "holds batch spot quota QUOTA_EXCEEDED": 0, "next_try_seconds batch spot": 0,
			"refusal_age_seconds batch spot quota QUOTA_EXCEEDED": 80,
		})
	})
}

func TestAHoldFromBeforeARestartIsShown(t *testing.T) {
	r, record := recording(), batch("spot")
	record.Holds = []refusal.Hold{{Refusal: quota, Pool: "spot", At: time.Now(), Until: time.Now().Add(time.Hour)}}
	r.Report(record, true)
	assert.Subset(t, values(r), map[string]float64{
		"holds batch spot quota QUOTA_EXCEEDED": 1, "refusals_total batch spot quota QUOTA_EXCEEDED": 0,
	})
}

func TestSeriesLeaveWithTheirPoolAndGroup(t *testing.T) {
	r := recording()
	r.Report(batch("spot", "standard"), true)
	r.Shifted(Group{Name: "batch"}, "standard", 3)
	r.Drained(Group{Name: "batch"}, "spot")
	assert.Subset(t, values(r), map[string]float64{"shifted_total batch standard": 3, "drains_total batch spot": 1})

	r.Report(batch("standard"), true)
	assert.NotContains(t, values(r), "drains_total batch spot")
	assert.Len(t, r.groups[Group{Name: "batch"}].pools, 1)

	r.Forget(Group{Name: "batch"})
	assert.Equal(t, map[string]float64{"up": 1}, values(r))
}

func TestCodesAreBoundedAndKeepTheirClass(t *testing.T) {
	r := recording()
	r.Report(batch("spot"), true)
	r.Refused(Group{Name: "batch"}, "spot", refusal.Refusal{Class: refusal.Transient})
	r.Refused(Group{Name: "batch"}, "spot", refusal.Refusal{Class: refusal.Config, Code: "request 17 went wrong"})
	for i := range 1000 {
		r.Refused(Group{Name: "batch"}, "spot", refusal.Refusal{Class: refusal.Unknown, Code: fmt.Sprint("E", i)})
	}
	r.Refused(Group{Name: "batch"}, "spot", quota)

	assert.Len(t, r.groups[Group{Name: "batch"}].pools["spot"].causes, maxCauses+2)
	assert.Subset(t, values(r), map[string]float64{
		"refusals_total batch spot transient none": 1, "refusals_total batch spot config other": 1,
		"refusals_total batch spot unknown other": 1002 - maxCauses, "refusals_total batch spot quota other": 1,
	})
}

func TestTheHighestCheckSpeaksUntilItFallsSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := recording()
		r.Decided(Decision{Group: "batch", Check: "cpu", Interval: time.Minute, Wanted: 10, HeldBack: 4})
		time.Sleep(2 * time.Minute)
		r.Decided(Decision{Group: "batch", Check: "memory", Interval: time.Minute, Wanted: 7, Shifted: true})
		assert.Subset(t, values(r), map[string]float64{
			"strategy_wanted batch": 10, "strategy_held_back batch": 4, "strategy_informed batch": 1,
			"strategy_held_back_raises_total batch": 1, "strategy_shifts_total batch": 1,
		})

		time.Sleep(2 * time.Minute)
		assert.Subset(t, values(r), map[string]float64{"strategy_wanted batch": 7, "strategy_held_back batch": 0})

		for i := range 100 {
			time.Sleep(time.Hour)
			r.Decided(Decision{Group: fmt.Sprint("group", i)})
		}
		assert.Len(t, r.checked, 1)
	})
}

type answer struct {
	status int
	err    error
}

func (a answer) RoundTrip(*http.Request) (*http.Response, error) {
	if a.err != nil {
		return nil, a.err
	}
	return &http.Response{StatusCode: a.status, Body: http.NoBody}, nil
}

func call(r *Recorder, service string, a answer) {
	if response, err := r.Measure(service, a).RoundTrip(&http.Request{URL: &url.URL{}}); err == nil {
		_ = response.Body.Close()
	}
}

func TestABlockingQueryIsCountedAndNotTimed(t *testing.T) {
	r := recording()
	response, err := r.Measure("nomad", answer{status: 200}).RoundTrip(&http.Request{URL: &url.URL{RawQuery: "index=7"}})
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	assert.EqualValues(t, 1, values(r)["api_calls_total nomad ok"])
	assert.False(t, r.latency.DeleteLabelValues(r.driver, "nomad", outcomeOK), "it has no series")
}

func TestCallsAreCountedByServiceAndOutcome(t *testing.T) {
	r := recording()
	for _, a := range []answer{{status: 200}, {status: 403}, {status: 503}, {err: context.DeadlineExceeded}, {err: errors.New("reset")}} {
		call(r, "cloud", a)
	}
	call(r, "nomad", answer{status: 200})
	for _, outcome := range outcomes {
		assert.Subset(t, values(r), map[string]float64{
			"api_calls_total cloud " + outcome: 1, "api_calls_total nomad " + outcome: oneIf(outcome == outcomeOK),
		})
	}
}
