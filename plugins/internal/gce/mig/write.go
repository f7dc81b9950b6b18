package mig

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"
	"google.golang.org/api/compute/v1"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// maxDeletes is the most instances that one call may name.
const maxDeletes = 1000

// sizeTellsNothing is the size of a pending operation that leaves it alone.
const sizeTellsNothing = -1

// pending is an operation that was accepted, and the size that it leads to.
type pending struct {
	operation *compute.Operation
	size      int
}

// Request succeeds whether or not there are VMs to be had. Refusals show
// later, on the slots.
func (p *pool) Request(ctx context.Context, request provider.Request) ([]provider.Member, error) {
	if size := int(p.group.TargetSize); request.Size < size {
		return nil, refusal.List{{Class: refusal.Unknown, Message: fmt.Sprintf(
			"not resizing from %d to %d, since Google would choose VMs to delete", size, request.Size)}}
	}
	op, err := p.resize(ctx, request.Size, request.Token)
	return nil, p.accept(op, err, request.Size)
}

// Withdraw is never called: every slot has a name, and is deleted by it.
func (p *pool) Withdraw(context.Context, provider.Removal) error { return errors.ErrUnsupported }

// Terminate deletes VMs and empty slots alike, which lowers the group's size.
func (p *pool) Terminate(ctx context.Context, removal provider.Removal) error {
	size := removal.Size + len(removal.Members)
	return p.inConfirmedBatches(ctx, removal, func(members []provider.Member, whole bool, token string) error {
		// What is left of the set may be uneven, and the group would even it out.
		if p.layout.rebalances && !whole {
			return refusal.List{{Class: refusal.Transient, Message: "a node was given work during the removal"}}
		}
		size -= len(members)
		return p.deleteMembers(ctx, members, token, size)
	})
}

// inConfirmedBatches calls end with what a last look leaves of each batch.
func (p *pool) inConfirmedBatches(ctx context.Context, removal provider.Removal, end func(members []provider.Member, whole bool, token string) error) error {
	fetched, err := p.tokens.renew(ctx)
	if err != nil {
		return p.refused(err)
	}
	token, looked := removal.Token, !fetched
	for batch := range slices.Chunk(removal.Members, maxDeletes) {
		members := batch
		if !looked {
			if members, err = removal.Confirm(ctx, batch); err != nil {
				return err
			}
		}
		if err := end(members, len(members) == len(batch), token); err != nil {
			return err
		}
		token, looked = uuid.NewString(), false
	}
	return nil
}

func idsOf(members []provider.Member) []string {
	ids := make([]string, len(members))
	for i, m := range members {
		ids[i] = m.ID
	}
	return ids
}

func (p *pool) deleteMembers(ctx context.Context, members []provider.Member, token string, size int) error {
	if len(members) == 0 {
		return nil
	}
	op, err := p.deleteInstances(ctx, idsOf(members), token)
	if err := p.accept(op, err, size); err != nil {
		return refusedDeletion(refusal.From(err))
	}
	return nil
}

// refusedDeletion takes an invalid request for no mistake of the operator's. It
// is how a set fails when one of it has just gone, and the rest will pass.
func refusedDeletion(failures refusal.List) refusal.List {
	for i := range failures {
		if failures[i].Class == refusal.Config {
			failures[i].Class = refusal.Unknown
		}
	}
	return failures
}

func (p *pool) accept(op *compute.Operation, err error, size int) error {
	p.atRest = false
	if err != nil {
		return p.refused(err)
	}
	// A transient error would have the caller repeat its token, and get this
	// same failed operation back. That one is reported by the next read.
	if failures := p.operationErrors(op); len(failures) > 0 && !failures.Has(refusal.Transient) {
		return failures
	}
	p.pending = &pending{op, size}
	return nil
}

// followOperation looks for a failure only while the size does not show success.
func (p *pool) followOperation(ctx context.Context, size int) refusal.List {
	if p.pending == nil || p.pending.size == size {
		p.pending = nil
		return nil
	}
	op := p.pending.operation
	if op.Status != "DONE" && !p.blind {
		var err error
		if op, err = p.operation(ctx, op.Name); err != nil {
			// Being forbidden to look does not mean that the change failed.
			class := refusal.From(p.refused(err))[0].Class
			p.blind = class == refusal.Permission
			if class.NeedsOperator() {
				p.pending = nil
			}
			return nil
		}
	}
	if op.Status == "DONE" || p.blind {
		p.pending = nil
	}
	if strings.HasSuffix(op.OperationType, "deleteInstances") || strings.HasSuffix(op.OperationType, "recreateInstances") {
		return refusedDeletion(p.operationErrors(op))
	}
	return p.operationErrors(op)
}
