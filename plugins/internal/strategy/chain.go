package strategy

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

const (
	// moveTimeout forgets a step of a return that never completed.
	moveTimeout = 30 * time.Minute

	metaShifted     = "capacity_aware.shifted"
	metaShiftedFrom = "capacity_aware.shifted_from"
	metaShiftCause  = "capacity_aware.shift_cause"
)

func (e *evaluation) decideInChain(ctx context.Context) (*sdk.ScalingAction, error) {
	members, awaited := e.readChain(ctx)
	if awaited != "" {
		// Its machines may well exist, and would be launched a second time.
		return &sdk.ScalingAction{Count: int64(e.count), Reason: "waiting for the first record of chain member " + awaited}, nil
	}

	count, joined := members.sum(func(m *member) int { return m.count }), members.sum(func(m *member) int { return m.joined })
	booting := slices.ContainsFunc(members, func(m *member) bool { return m.booting })
	basis := e.basis(count, joined, booting)
	if e.Mode == targetValue {
		// A utilisation metric is measured on joined nodes, so only those may be multiplied by it.
		basis = joined
	}
	action, err := e.runFrom(basis, booting)
	if action == nil {
		return nil, err
	}
	demand, own := demandOf(action, basis), members[position(e.Chain, e.Group)]

	var move *ledger.Move
	// A return takes several steps, which only the ledger can keep in order.
	returning := e.returnToPreferred && e.own != nil
	if returning && demand <= basis {
		demand, move = e.discountMoves(ctx, members, demand)
	}
	if booting {
		demand = max(demand, count)
		action.Direction = max(action.Direction, sdk.ScaleDirectionNone)
	}
	members.divide(demand)
	if own.booting {
		own.want = max(own.want, e.count)
	}
	reason := fmt.Sprintf("the chain needs %d, and %d of them here", demand, own.want)
	if returning && demand == basis {
		if mover, units := members.startReturn(); mover == own {
			move = &ledger.Move{Total: demand, Units: units, At: e.now}
			reason += fmt.Sprintf(": taking %d back from later members", units)
		}
	}

	// Where this member stays as it is, the chain's direction still counts
	// against the policy's other checks.
	if own.want != e.count {
		action.Direction = sdk.ScaleDirection(cmp.Compare(own.want, e.count))
	}
	action.Reason, action.Meta = reason, map[string]any{
		ledger.MetaChain:      members.names(),
		ledger.MetaChainTotal: members.sum(func(m *member) int { return max(m.want, m.have) }),
	}
	explainShift(action, members, own)
	return e.ask(ctx, action, ledger.Demand{Wanted: own.want, Move: move}), nil
}

func (c chain) names() string {
	var names []string
	for _, m := range c {
		names = append(names, m.Group)
	}
	return strings.Join(names, ",")
}

// discountMoves takes out of the demand what a member has launched only to
// replace another's machines. A mode that sees nothing to change would
// otherwise keep both. It also gives this check's own step, while that lasts.
func (e *evaluation) discountMoves(ctx context.Context, members chain, demand int) (int, *ledger.Move) {
	total := members.sum(func(m *member) int { return m.have })
	var own *ledger.Move
	for _, m := range members {
		for _, d := range e.records.Demands(ctx, m.Group) {
			if d.Move == nil || e.now.Sub(d.Move.At).Abs() > moveTimeout || total <= d.Move.Total || total > d.Move.Total+d.Move.Units {
				continue
			}
			demand = min(demand, d.Move.Total)
			if d.Group == e.Group && d.Check == e.checkID() {
				own = d.Move
			}
		}
	}
	return demand, own
}

// explainShift says so if the member grows in place of earlier ones, or is passed by.
func explainShift(action *sdk.ScalingAction, members chain, own *member) {
	if own.passedBy != "" {
		action.Reason += "; growth passes this member by: " + own.passedBy
		return
	}
	var from, causes []string
	for _, m := range members[:slices.Index(members, own)] {
		if m.absent {
			from, causes = append(from, m.Group), append(causes, cmp.Or(m.passedBy, "no fresh record"))
		} else if m.passedBy != "" && m.have < m.Max {
			from, causes = append(from, m.Group), append(causes, m.passedBy)
		}
	}
	if shifted := own.want - own.have; shifted > 0 && len(from) > 0 {
		action.Meta[metaShifted], action.Meta[metaShiftedFrom], action.Meta[metaShiftCause] = shifted, strings.Join(from, ","), strings.Join(causes, "; ")
		action.Reason += fmt.Sprintf("; %d shifted from %s: %s", shifted, strings.Join(from, ", "), strings.Join(causes, "; "))
	}
}
