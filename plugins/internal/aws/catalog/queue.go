package catalog

import (
	"cmp"
	"regexp"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
)

// KeyQueue names the SQS queue from which a plugin takes AWS's notices.
const KeyQueue = "interruption_queue"

// queueForm takes the regional, FIPS and VPC endpoints, and the two legacy ones.
var queueForm = regexp.MustCompile(`^https://(?:(?:[a-z0-9-]+\.)?sqs(?:-fips)?\.(` + regionInHost + `)\.[a-z0-9.-]+|` +
	`(?:(` + regionInHost + `)\.)?queue\.amazonaws\.com(?:\.cn)?)/([0-9]{12}/[\w-]{1,80}(?:\.fifo)?)$`)

const regionInHost = `[a-z]+(?:-[a-z]+)+-[0-9]+`

// Queue is an SQS queue, or the zero value for none.
type Queue struct {
	URL, Region string
	// ID is the same for every URL of one queue.
	ID string
}

// ParseQueue reads an agent's plugin block.
func ParseQueue(block *settings.Block) Queue {
	url := block.String(KeyQueue)
	parts := queueForm.FindStringSubmatch(url)
	if parts == nil {
		if url != "" {
			block.Reject(KeyQueue, `an SQS queue's URL, such as "https://sqs.us-east-1.amazonaws.com/123456789012/interruptions"`)
		}
		return Queue{}
	}
	// The one host that names no region is that of us-east-1.
	region := cmp.Or(parts[1], parts[2], "us-east-1")
	return Queue{URL: url, Region: region, ID: region + "/" + parts[3]}
}
