package fakeaws

import (
	"cmp"
	"crypto/md5"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
)

const (
	sqsTargetPrefix = "AmazonSQS."
	sqsContentType  = "application/x-amz-json-1.0"
	sqsBatch        = 10
	sqsLongestWait  = 20
	sqsVisibility   = 30
)

// Queue is a standard SQS queue. EventBridge sends it every event of its region.
type Queue struct {
	region   *awsRegion
	name     string
	messages []*sqsMessage
	twice    bool
}

type sqsMessage struct {
	id, body string
	// receipt is the newest handle, and the only one that deletes the message.
	receipt     string
	hiddenUntil time.Time
}

// AddQueue creates a queue.
func (a *AWS) AddQueue(region, name string) *Queue {
	a.w.Lock()
	defer a.w.Unlock()
	q := &Queue{region: a.region(region), name: name}
	q.region.queues = append(q.region.queues, q)
	return q
}

// URL returns the queue's URL. Clients send it in the body of their requests.
func (q *Queue) URL() string {
	return "https://sqs." + q.region.name + ".amazonaws.com/" + Account + "/" + q.name
}

// Send adds messages with any body.
func (q *Queue) Send(bodies ...string) {
	q.region.w.Lock()
	defer q.region.w.Unlock()
	for _, body := range bodies {
		q.add(body)
	}
}

// DeliverTwice makes two messages of each that is sent from now on.
func (q *Queue) DeliverTwice(twice bool) {
	q.region.w.Lock()
	defer q.region.w.Unlock()
	q.twice = twice
}

// Len counts the messages that have not been deleted, hidden ones included.
func (q *Queue) Len() int {
	q.region.w.Lock()
	defer q.region.w.Unlock()
	return len(q.messages)
}

func (q *Queue) add(body string) {
	id := fmt.Sprintf("00000000-0000-4000-8000-%012x", q.region.nextSerial())
	q.messages = append(q.messages, &sqsMessage{id: id, body: body})
	if q.twice {
		q.messages = append(q.messages, &sqsMessage{id: id, body: body})
	}
	q.region.w.Wake()
}

type sqsRequest struct {
	QueueURL                               string `json:"QueueUrl"`
	MaxNumberOfMessages, VisibilityTimeout *int
	WaitTimeSeconds                        int
	Entries                                []struct{ ID, ReceiptHandle string }
}

func (a *AWS) routeSQS(action string, body []byte) (cloudtest.Call, cloudtest.Handler) {
	var in sqsRequest
	malformed := json.Unmarshal(body, &in)
	// Taking messages off a queue changes no pool, so it is no Write.
	call := cloudtest.Call{Service: ServiceSQS, Op: action, Resource: path.Base(in.QueueURL)}
	c := &awsCall{service: ServiceSQS, action: strings.TrimSuffix(action, "Batch"), resource: call.Resource}
	return call, func(r *cloudtest.Request) cloudtest.Response {
		if malformed != nil {
			return awsErrorf("SerializationException", "%v", malformed).response(ServiceSQS)
		}
		if err := a.admit(c, r.Header.Get("Authorization")); err != nil {
			return err.response(ServiceSQS)
		}
		i := slices.IndexFunc(c.queues, func(q *Queue) bool { return q.URL() == in.QueueURL })
		switch {
		case i < 0:
			return awsErrorf(sqsNoSuchQueue, "The specified queue does not exist.").response(ServiceSQS)
		case action == "ReceiveMessage":
			return c.queues[i].receive(in, r.Arrived)
		case action == "DeleteMessageBatch":
			return c.queues[i].deleteBatch(in)
		}
		return awsErrorf("InvalidAction", "The action %s is not valid for this endpoint.", action).response(ServiceSQS)
	}
}

func (q *Queue) receive(in sqsRequest, arrived time.Time) cloudtest.Response {
	most, hideFor := *cmp.Or(in.MaxNumberOfMessages, new(1)), *cmp.Or(in.VisibilityTimeout, new(sqsVisibility))
	if most < 1 || most > sqsBatch || in.WaitTimeSeconds < 0 || in.WaitTimeSeconds > sqsLongestWait {
		return awsErrorf("InvalidParameterValue", "MaxNumberOfMessages must be from 1 to 10, and WaitTimeSeconds from 0 to 20.").response(ServiceSQS)
	}
	var out struct {
		Messages []map[string]string `json:",omitempty"`
	}
	now, until := q.region.w.Now(), arrived.Add(time.Duration(in.WaitTimeSeconds)*time.Second)
	for _, m := range q.messages {
		switch {
		case len(out.Messages) == most:
		case !m.hiddenUntil.After(now):
			m.receipt, m.hiddenUntil = fmt.Sprintf("receipt-%d", q.region.nextSerial()), now.Add(time.Duration(hideFor)*time.Second)
			out.Messages = append(out.Messages, map[string]string{
				"MessageId": m.id, "ReceiptHandle": m.receipt, "Body": m.body, "MD5OfBody": fmt.Sprintf("%x", md5.Sum([]byte(m.body))),
			})
		case m.hiddenUntil.Before(until):
			until = m.hiddenUntil
		}
	}
	if len(out.Messages) == 0 && now.Before(until) {
		return cloudtest.Response{BlockUntil: until}
	}
	return sqsJSON(http.StatusOK, out)
}

// deleteBatch reports success for an old handle, and leaves its message.
func (q *Queue) deleteBatch(in sqsRequest) cloudtest.Response {
	switch {
	case len(in.Entries) == 0:
		return awsErrorf("AWS.SimpleQueueService.EmptyBatchRequest", "There should be at least one entry in the request.").response(ServiceSQS)
	case len(in.Entries) > sqsBatch:
		return awsErrorf("AWS.SimpleQueueService.TooManyEntriesInBatchRequest", "Maximum number of entries per request are 10.").response(ServiceSQS)
	}
	ids := map[string]bool{}
	for _, entry := range in.Entries {
		if ids[entry.ID] {
			return awsErrorf("AWS.SimpleQueueService.BatchEntryIdsNotDistinct", "Id %s repeated.", entry.ID).response(ServiceSQS)
		}
		ids[entry.ID] = true
	}
	var out struct{ Successful, Failed []map[string]any }
	for _, entry := range in.Entries {
		if !strings.HasPrefix(entry.ReceiptHandle, "receipt-") {
			out.Failed = append(out.Failed, map[string]any{"Id": entry.ID, "Code": "ReceiptHandleIsInvalid", "SenderFault": true})
			continue
		}
		q.messages = slices.DeleteFunc(q.messages, func(m *sqsMessage) bool { return m.receipt == entry.ReceiptHandle })
		out.Successful = append(out.Successful, map[string]any{"Id": entry.ID})
	}
	return sqsJSON(http.StatusOK, out)
}

const sqsNoSuchQueue = "AWS.SimpleQueueService.NonExistentQueue"

// sqsResponse gives the code of the older query protocol in a header, as SQS does.
func (e *awsError) sqsResponse(blame string) cloudtest.Response {
	shape := strings.TrimPrefix(e.code, "AWS.SimpleQueueService.")
	if e.code == sqsNoSuchQueue {
		shape = "QueueDoesNotExist"
	}
	resp := sqsJSON(e.status, map[string]string{"__type": "com.amazonaws.sqs#" + shape, "message": e.message})
	resp.Header.Set("X-Amzn-Query-Error", e.code+";"+blame)
	return resp
}

func sqsJSON(status int, v any) cloudtest.Response {
	resp := cloudtest.JSONResponse(status, v)
	resp.Header.Set("Content-Type", sqsContentType)
	resp.Header.Set("X-Amzn-Requestid", awsRequestID)
	return resp
}
