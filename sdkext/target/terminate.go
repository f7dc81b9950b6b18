package target

import (
	"context"
	"errors"
	"sync"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/removal"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// terminate reads Nomad and calls the provider with nothing in between, and lets
// the provider do the same before each further call.
func (h host) terminate(ctx context.Context, step *plan.Remove) error {
	cluster, policy, replyLimit := h.backend.cluster, h.policy.nodes, h.nomadLimit(longestReplyWait)
	var mu sync.Mutex // A provider may make its calls at the same time.
	request := step.Removal
	request.LastLook = func(ctx context.Context, members []provider.Member) ([]provider.Member, error) {
		if h.Mode() == plan.Stopped {
			return nil, errMayNotWrite
		}
		var view removal.View
		err := h.ask(ctx, replyLimit, func(ctx context.Context) (err error) {
			view, err = cluster.LastLook(ctx, policy, step.LastLook.NodeIDs(members))
			return err
		})
		if err != nil {
			// It comes back through the provider, which would take a denial for its cloud's.
			return nil, refusal.List{{Class: refusal.Transient, Message: "reading Nomad before a termination: " + err.Error()}}
		}
		mu.Lock()
		defer mu.Unlock()
		return step.LastLook.Confirm(members, view), nil
	}

	confirmed, err := request.Confirm(ctx, request.Members)
	if step.Unsent = err != nil || len(confirmed) < len(request.Members); step.Unsent {
		return err
	}
	switch pool := h.pools[step.Pool]; step.How {
	case plan.Recreate:
		err = pool.(provider.Recreator).Recreate(ctx, request)
	case plan.LetGo:
		err = pool.(provider.Postponer).LetGo(ctx, request)
	default:
		err = pool.Terminate(ctx, request)
	}
	if step.Unsent = errors.Is(err, provider.ErrChanged); step.Unsent {
		return nil
	}
	return err
}
