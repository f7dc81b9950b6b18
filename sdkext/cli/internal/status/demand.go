package status

import (
	"fmt"
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/internal/plain"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/redact"
)

// demand is the nomad-demand APM's answer to a query for nodes_needed.
type demand struct {
	Query       string    `json:"query"`
	Written     time.Time `json:"written"`
	NodesNeeded int       `json:"nodes_needed"`
	Count       int       `json:"count"`
	New         int       `json:"new"`
	Idle        int       `json:"idle"`
	PassedOver  string    `json:"passed_over"`
	Unsure      string    `json:"unsure"`
	Waiting     workList  `json:"waiting"`
	Unplaceable workList  `json:"unplaceable"`
}

type workList struct {
	Allocations int    `json:"allocations"`
	TaskGroups  int    `json:"task_groups"`
	Named       []work `json:"named"`
}

type work struct {
	Namespace   string `json:"namespace"`
	Job         string `json:"job"`
	TaskGroup   string `json:"task_group"`
	Allocations int    `json:"allocations"`
	Reason      string `json:"reason"`
}

// takeDemand removes the answer about a group from the needs, and gives it or nil.
func takeDemand(needs []*ledger.Need, group string) (*demand, []*ledger.Need) {
	i := slices.IndexFunc(needs, func(n *ledger.Need) bool { return n.Group != "" && n.Group == group })
	if i < 0 {
		return nil, needs
	}
	d := demandOf(needs[i])
	return &d, slices.Delete(needs, i, i+1)
}

func demandOf(n *ledger.Need) demand {
	return demand{
		Query: redact.Hide(n.Query), Written: n.Written.UTC(), NodesNeeded: n.Needed, Count: n.Count, New: n.New, Idle: n.Idle,
		PassedOver: redact.Hide(n.PassedOver), Unsure: redact.Hide(n.Unsure), Waiting: workListOf(n.Waiting), Unplaceable: workListOf(n.Unplaceable),
	}
}

func workListOf(l ledger.WorkList) workList {
	list := workList{Allocations: l.Allocations, TaskGroups: l.TaskGroups, Named: []work{}}
	for _, w := range l.Named {
		list.Named = append(list.Named, work{w.Namespace, w.Job, w.TaskGroup, w.Allocations, redact.Hide(w.Reason)})
	}
	return list
}

func (p *page) demand(d demand) {
	p.line("  nodes needed: %d (%d there or on their way, %d more to launch, %d idle)", d.NodesNeeded, d.Count, d.New, d.Idle)
	if d.Unsure != "" {
		p.line("  it will not shrink: %s", d.Unsure)
	}
	if d.PassedOver != "" {
		p.line("  waiting work tries later groups first: %s", d.PassedOver)
	}
	p.workList("waiting work", d.Waiting)
	p.workList("work that fits nowhere", d.Unplaceable)
}

func (p *page) workList(title string, l workList) {
	if l.Allocations == 0 {
		return
	}
	p.line("  %s: %s", title, plain.Count(l.Allocations, "allocation", "allocations"))
	for _, w := range l.Named {
		text := fmt.Sprintf("%d of job %s, group %s, in namespace %s", w.Allocations, w.Job, w.TaskGroup, w.Namespace)
		if w.Reason != "" {
			text += ": " + w.Reason
		}
		p.line("    %s", text)
	}
	if unnamed := l.TaskGroups - len(l.Named); unnamed > 0 {
		p.line("    and those of %s", plain.Count(unnamed, "more task group", "more task groups"))
	}
}
