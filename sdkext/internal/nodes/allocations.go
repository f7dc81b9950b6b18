package nodes

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/nomadapi"
)

const (
	// pageSize bounds the memory that a reply takes, here and on the server.
	pageSize = 10_000
	// maxNamedNodes is how many nodes a filter names. Nomad tries it on every
	// allocation, so a longer one costs more than it spares.
	maxNamedNodes = 100
	// namedBy is how much of a node's ID a filter gives.
	namedBy = 8
)

// allocation is what we read of an entry in Nomad's list.
type allocation struct {
	ID, NodeID, JobType         string
	JobVersion                  uint64
	DesiredStatus, ClientStatus string
	AllocatedResources          struct{ Tasks map[string]resources }
}

// resources has the shape that those of a node and of a task share.
type resources struct {
	CPU struct {
		Shares int64 `json:"CpuShares"`
	} `json:"Cpu"`
	Memory struct{ MemoryMB int64 }
}

// allocationQuery selects allocations. The list may have those of other nodes too.
type allocationQuery struct {
	nodeIDs []string
	// unended leaves out those that have ended, or that Nomad has given up.
	unended       bool
	withResources bool
}

func (q allocationQuery) filter() string {
	var terms []string
	if len(q.nodeIDs) <= maxNamedNodes {
		names := make([]string, len(q.nodeIDs))
		for i, id := range q.nodeIDs {
			names[i] = regexp.QuoteMeta(id[:min(len(id), namedBy)])
		}
		terms = append(terms, "NodeID matches `^("+strings.Join(names, "|")+")`")
	}
	if q.unended {
		terms = append(terms, `ClientStatus != "complete" and ClientStatus != "failed" and ClientStatus != "lost"`)
	}
	return strings.Join(terms, " and ")
}

// eachAllocation goes through those that the token may see, in one call for each page.
func (c *Cluster) eachAllocation(ctx context.Context, q allocationQuery, visit func(*allocation)) error {
	query := &api.QueryOptions{
		Namespace: api.AllNamespacesNamespace, Filter: q.filter(), PerPage: pageSize,
		Params: map[string]string{"task_states": "false", "resources": fmt.Sprint(q.withResources)},
	}
	for {
		page, err := nomadapi.List[allocation](ctx, c.client, "/v1/allocations", query)
		if err != nil {
			return fmt.Errorf("listing allocations: %w", err)
		}
		for i := range page.Items {
			visit(&page.Items[i])
		}
		if query.NextToken = page.NextToken; page.NextToken == "" {
			return nil
		}
	}
}
