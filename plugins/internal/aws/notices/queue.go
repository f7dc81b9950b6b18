// Package notices reads what AWS announces about instances from an SQS queue.
package notices

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/catalog"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

const (
	// The most that SQS allows.
	batchSize   = 10
	waitSeconds = 20
	// receiveTimeout gives up a dead connection while a spot warning is still of use.
	receiveTimeout = (waitSeconds + 10) * time.Second
	// hideSeconds is how soon a message whose reply was lost comes again. The
	// queue's own setting may be longer than a spot warning lasts.
	hideSeconds = 30
	// deleteTimeout is short because the notices wait for the delete.
	deleteTimeout = 2 * time.Second
)

// Queue is a provider.Notifier.
type Queue struct {
	url    string
	client *sqs.Client
	// undeleted is a failure to delete that has yet to be reported.
	undeleted error
}

// Open prepares a client for the session's queue, if it has one.
func Open(session *aws.Session) *Queue {
	if session.Queue.URL == "" {
		return &Queue{}
	}
	return &Queue{url: session.Queue.URL, client: sqs.NewFromConfig(session.Config(session.Queue.Region))}
}

// Notices never gives an error beside notices. A failure to delete is reported by
// the next call that finds the queue empty, so that it delays no message.
func (q *Queue) Notices(ctx context.Context) ([]provider.Notice, error) {
	if q.client == nil {
		return nil, errors.ErrUnsupported
	}
	reply, err := q.receive(ctx)
	if err != nil {
		return nil, err
	}
	if len(reply.Messages) == 0 {
		err, q.undeleted = q.undeleted, nil
		return nil, err
	}
	// A message's age is measured by the clock that dated it.
	now, ok := awsmiddleware.GetServerTime(reply.ResultMetadata)
	if !ok {
		now = time.Now()
	}
	var notices []provider.Notice
	for _, message := range reply.Messages {
		notices = append(notices, parse(awssdk.ToString(message.Body), now)...)
	}
	if err := q.delete(ctx, reply.Messages); err != nil {
		q.undeleted = fmt.Errorf("cannot delete messages, so they will come again: %w", err)
	}
	return notices, nil
}

func (q *Queue) receive(ctx context.Context) (*sqs.ReceiveMessageOutput, error) {
	ctx, cancel := context.WithTimeout(ctx, receiveTimeout)
	defer cancel()
	return aws.Classified(q.client.ReceiveMessage(ctx, &sqs.ReceiveMessageInput{
		QueueUrl: &q.url, MaxNumberOfMessages: batchSize, WaitTimeSeconds: waitSeconds, VisibilityTimeout: hideSeconds,
	}, retry))
}

func (q *Queue) delete(ctx context.Context, messages []types.Message) error {
	ctx, cancel := context.WithTimeout(ctx, deleteTimeout)
	defer cancel()
	input := &sqs.DeleteMessageBatchInput{QueueUrl: &q.url}
	for i, message := range messages {
		// A message's own ID will not do: it may come twice in one reply.
		input.Entries = append(input.Entries, types.DeleteMessageBatchRequestEntry{Id: new(strconv.Itoa(i)), ReceiptHandle: message.ReceiptHandle})
	}
	reply, err := aws.Classified(q.client.DeleteMessageBatch(ctx, input, retry))
	if err == nil && len(reply.Failed) > 0 {
		return refusal.List{catalog.Refuse(awssdk.ToString(reply.Failed[0].Code), awssdk.ToString(reply.Failed[0].Message))}
	}
	return err
}

// retry suits both calls, since neither does harm when it is repeated.
func retry(o *sqs.Options) { o.Retryer = aws.ReadRetryer }
