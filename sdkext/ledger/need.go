package ledger

import (
	"context"
	"encoding/json"
	"time"
)

// Need is what the nomad-demand APM publishes about one query for nodes_needed.
type Need struct {
	Header
	// Group is empty if the query only selects nodes.
	Group string `json:"group,omitempty"`
	// Subject is the same for all queries about the same nodes, which share a record.
	Subject string `json:"subject"`
	Query   string `json:"query"`

	// Needed is the answer: Count, plus New, less Idle. All are in capacity units.
	Needed int `json:"needed"`
	Count  int `json:"count"`
	New    int `json:"new"`
	Idle   int `json:"idle"`
	// PassedOver is why waiting work goes to later groups, if it does.
	PassedOver string `json:"passed_over,omitempty"`
	// Unsure is why the answer cannot be lower than Count, if it cannot.
	Unsure string `json:"unsure,omitempty"`

	// Waiting is the work that this group is to run.
	Waiting WorkList `json:"waiting"`
	// Unplaceable is the work that buys nothing in any group, with the reason why
	// it does not in this one.
	Unplaceable WorkList `json:"unplaceable"`

	// Shapes is what new nodes look like, for the APM's successor alone.
	Shapes json.RawMessage `json:"shapes,omitempty"`
}

// WorkList counts allocations, and names the task groups that have the most.
type WorkList struct {
	Allocations int    `json:"allocations"`
	TaskGroups  int    `json:"task_groups"`
	Named       []Work `json:"named,omitempty"`
}

// Work is the allocations of one task group that have no node.
type Work struct {
	Namespace   string `json:"namespace"`
	Job         string `json:"job"`
	TaskGroup   string `json:"task_group"`
	Allocations int    `json:"allocations"`
	Reason      string `json:"reason,omitempty"`
}

func (n *Need) shed() bool {
	had := n.Shapes != nil
	n.Shapes = nil
	return had
}

// PutNeed publishes the answer to a query that is asked at the interval.
func (l *Ledger) PutNeed(ctx context.Context, n Need, interval time.Duration) {
	l.put(ctx, needKey(n.Subject), &n, l.lifetime(interval))
}

// ReadNeed gives the record of the queries that name the group, as ReadGroup does.
func (l *Ledger) ReadNeed(ctx context.Context, group string) (*Need, error) {
	return read[Need](ctx, l, needKey(group))
}

// Needs gives every record of the APM, fresh or not.
func (l *Ledger) Needs(ctx context.Context) ([]*Need, error) {
	return list[Need](ctx, l, needsFolder)
}
