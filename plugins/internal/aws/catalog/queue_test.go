package catalog

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
)

func TestQueueURLs(t *testing.T) {
	const path = "/123456789012/notices"
	for url, region := range map[string]string{
		"https://sqs.eu-west-1.amazonaws.com" + path:                    "eu-west-1",
		"https://sqs.cn-north-1.amazonaws.com.cn" + path:                "cn-north-1",
		"https://sqs-fips.us-gov-west-1.amazonaws.com" + path + ".fifo": "us-gov-west-1",
		"https://vpce-0a-1b.sqs.eu-west-1.vpce.amazonaws.com" + path:    "eu-west-1",
		"https://eu-west-1.queue.amazonaws.com" + path:                  "eu-west-1",
		"https://queue.amazonaws.com" + path:                            "us-east-1",
		"arn:aws:sqs:eu-west-1:123456789012:notices":                    "",
		"https://sqs.eu-west-1.amazonaws.com/notices":                   "",
		"https://sqs.amazonaws.com" + path:                              "",
	} {
		block := settings.New(map[string]string{KeyQueue: url})
		assert.Equal(t, region, ParseQueue(block).Region, url)
		assert.Equal(t, region == "", block.Err() != nil, url)
	}
}
