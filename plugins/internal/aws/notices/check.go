package notices

import (
	"context"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/catalog"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

// CheckCloud deletes by a handle that no message has. SQS rejects that one entry,
// once it has found the queue and allowed the call.
func (q *Queue) CheckCloud(ctx context.Context) []provider.Finding {
	if q.client == nil {
		return nil
	}
	_, err := q.client.DeleteMessageBatch(ctx, &sqs.DeleteMessageBatchInput{
		QueueUrl: &q.url, Entries: []types.DeleteMessageBatchRequestEntry{{Id: new("0"), ReceiptHandle: new("permission-check")}},
	}, retry)
	if refused := aws.Refusals(err); err != nil && (strings.HasSuffix(refused[0].Code, "NonExistentQueue") || refused[0].Code == "QueueDoesNotExist") {
		return []provider.Finding{{Fatal: true, Message: catalog.KeyQueue + ": the queue does not exist or the role may not use it, so interruptions will come unannounced"}}
	}
	return append(aws.Tried("sqs:DeleteMessage", "every notice in "+catalog.KeyQueue+" will come again and again", err),
		aws.Risks("not checked: the permission sqs:ReceiveMessage, since trying it would hide notices from a running plugin")...)
}
