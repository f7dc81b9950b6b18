package fakeaws

import (
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
)

// The token buckets that are not named after an EC2 action.
const (
	// BucketLaunches holds one token for each instance of an instant fleet.
	BucketLaunches = "launches"
	// BucketTerminations holds one for each instance in TerminateInstances.
	BucketTerminations = "terminations"
	// BucketUnfiltered serves DescribeInstances with no filter and no paging.
	BucketUnfiltered = "unfiltered"
	// BucketAutoScaling serves all Auto Scaling calls. It starts unlimited.
	BucketAutoScaling = "autoscaling"
)

// SetBucket resizes and fills a token bucket in every region. name is an EC2
// action or a Bucket constant, and a negative size lifts the limit. Until then
// the buckets are as EC2 documents them.
func (a *AWS) SetBucket(name string, size int, refillPerSecond float64) {
	a.w.Lock()
	defer a.w.Unlock()
	a.limits[name] = bucketLimit{float64(size), refillPerSecond}
	for _, r := range a.regions {
		delete(r.buckets, name)
	}
}

type bucketLimit struct{ size, refill float64 }

func documentedBucket(name string) bucketLimit {
	switch {
	case name == BucketLaunches:
		return bucketLimit{1000, 2}
	case name == BucketTerminations:
		return bucketLimit{1000, 20}
	case name == BucketUnfiltered:
		return bucketLimit{50, 10}
	case name == BucketAutoScaling:
		return bucketLimit{size: -1}
	case name == "TerminateInstances":
		return bucketLimit{100, 5}
	case strings.HasPrefix(name, "Describe"):
		return bucketLimit{100, 20}
	}
	return bucketLimit{50, 5}
}

type tokenBucket struct {
	tokens float64
	filled time.Time
}

// bucket returns a bucket that is refilled up to now.
func (r *awsRegion) bucket(name string) *tokenBucket {
	limit, ok := r.limits[name]
	if !ok {
		limit = documentedBucket(name)
	}
	if limit.size < 0 {
		return &tokenBucket{tokens: math.Inf(1)}
	}
	if r.buckets[name] == nil {
		r.buckets[name] = &tokenBucket{limit.size, r.w.Now()}
	}
	b := r.buckets[name]
	b.tokens, b.filled = min(limit.size, b.tokens+r.w.Now().Sub(b.filled).Seconds()*limit.refill), r.w.Now()
	return b
}

// holds forgives rounding, so that a client that paces itself exactly passes.
func (b *tokenBucket) holds(n int) bool { return b.tokens+1e-6 >= float64(n) }

func (b *tokenBucket) take(n int) bool {
	if !b.holds(n) {
		return false
	}
	b.tokens -= float64(n)
	return true
}

func (c *awsCall) takeRequestToken() bool {
	switch {
	case c.service == ServiceSTS, c.service == ServiceSQS:
		return true
	case c.service == ServiceAutoScaling:
		return c.bucket(BucketAutoScaling).take(1)
	case c.action == "DescribeInstances" && !c.has("Filter") && !c.has("InstanceId") && !c.has("MaxResults"):
		return c.bucket(BucketUnfiltered).take(1)
	}
	return c.bucket(c.action).take(1)
}

func awsThrottled(service cloudtest.Service, action string) *awsError {
	if service == ServiceSQS {
		return awsErrorf("RequestThrottled", "Request is throttled.")
	}
	if service != ServiceEC2 {
		return awsErrorf("Throttling", "Rate exceeded")
	}
	return &awsError{http.StatusServiceUnavailable, "RequestLimitExceeded", "Request limit exceeded. Account " + Account +
		" has been throttled on ec2:" + action + " because it exceeded its request rate limit."}
}
