package nodes

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/guard"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/replacement"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/nomadapi"
)

// Services gives the service jobs that run on the nodes, and those of the awaited
// that have allocations still to be placed or started.
func (c *Cluster) Services(ctx context.Context, nodeIDs []string, awaited []replacement.Service) ([]replacement.Service, error) {
	var mu sync.Mutex
	var found []replacement.Service
	add := func(s replacement.Service) {
		mu.Lock()
		defer mu.Unlock()
		found = append(found, s)
	}
	errs := guard.Each(nodeIDs, nomadapi.Concurrency, func(id string) error {
		allocs, _, err := c.client.Nodes().Allocations(id, new(api.QueryOptions).WithContext(ctx))
		for _, alloc := range allocs {
			if alloc.Job != nil && valueOr(alloc.Job.Type, "") == api.JobTypeService && !alloc.ClientTerminalStatus() {
				add(replacement.Service{Namespace: alloc.Namespace, Job: alloc.JobID})
			}
		}
		return err
	})
	errs = append(errs, guard.Each(awaited, nomadapi.Concurrency, func(s replacement.Service) error {
		summary, _, err := c.client.Jobs().Summary(s.Job, (&api.QueryOptions{Namespace: s.Namespace}).WithContext(ctx))
		if nomadapi.StatusCode(err) == http.StatusNotFound {
			return nil
		} else if err != nil {
			return fmt.Errorf("reading job %q: %w", s.Job, err)
		}
		for _, group := range summary.Summary {
			if group.Queued+group.Starting > 0 {
				add(s)
			}
		}
		return nil
	})...)
	slices.SortFunc(found, func(a, b replacement.Service) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Job, b.Job))
	})
	return slices.Compact(found), cmp.Or(errs...)
}
