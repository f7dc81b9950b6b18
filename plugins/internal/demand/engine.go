package demand

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/cluster"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/need"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/query"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

const (
	// heardWithin is three of the reader's blocking queries.
	heardWithin = 15 * time.Second
	// completeWithin allows for the pacing of large reads in a large cluster.
	completeWithin = 3 * time.Minute
)

// engine serves every query about one cluster.
type engine struct {
	// cluster is its address and region.
	cluster string
	reader  *cluster.Reader
	survey  atomic.Pointer[need.Survey]
	records *records
	report  *reporter
	stop    func()

	mu      sync.Mutex
	planner need.Planner
}

func startEngine(p *Plugin, name string, client *api.Client, l *ledger.Ledger) *engine {
	e := &engine{
		cluster: name, reader: cluster.NewReader(client), records: newRecords(l),
		report: &reporter{log: p.log, metrics: p.metrics, secrets: &p.secrets},
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	e.stop = func() {
		cancel()
		running.Wait()
	}
	running.Go(func() {
		var surveyor need.Surveyor
		e.reader.Run(ctx, func(r cluster.Reading) {
			var ttl time.Duration
			e.withPlanner(func(p *need.Planner) { ttl = p.ShortestGoalTTL() })
			e.survey.Store(surveyor.Survey(time.Now(), r, ttl))
			p.metrics.ReadCluster(r.AsOf)
		})
	})
	return e
}

func (e *engine) withPlanner(f func(*need.Planner)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	f(&e.planner)
}

func (e *engine) answer(text string) (value float64, err error) {
	q, warnings, err := query.Parse(text)
	if err != nil {
		return 0, fmt.Errorf("bad query: %w", err)
	}
	e.report.mistakes(text, warnings)
	ctx := context.Background() // The ledger limits its own calls.
	e.records.restore(ctx, func(stored []*ledger.Need) {
		e.withPlanner(func(p *need.Planner) { p.Restore(time.Now(), stored) })
	})
	view := e.view()

	if q.Metric != query.NodesNeeded {
		record := e.records.members(ctx, q.Group, nil)[q.Group]
		e.withPlanner(func(p *need.Planner) { value, err = p.Percent(time.Now(), q, view, record) })
		return value, err
	}
	var (
		others   []string
		answer   ledger.Need
		interval time.Duration
	)
	e.withPlanner(func(p *need.Planner) { others = p.Others(time.Now(), q, view) })
	members := e.records.members(ctx, q.Group, others)
	e.withPlanner(func(p *need.Planner) { answer, interval, err = p.NodesNeeded(time.Now(), q, view, members) })
	if err != nil {
		return 0, err
	}
	e.report.answer(&answer, interval)
	e.records.publish(ctx, answer, interval)
	return float64(answer.Needed), nil
}

// view judges how far the last reading of Nomad can be trusted.
func (e *engine) view() need.View {
	health := e.reader.Health()
	view, cause := need.View{Survey: e.survey.Load()}, health.Fault
	switch {
	case view.Survey == nil:
		view.Doubt = "Nomad has not been read yet"
	case time.Since(health.Heard) > heardWithin || time.Since(view.Survey.AsOf) > completeWithin:
		view.Survey, view.Doubt = nil, "there is no recent reading of Nomad"
	case cause != nil:
		view.Doubt = "the last reading of Nomad failed"
	case view.Survey.Partial:
		view.Doubt, cause = "some of Nomad's work may be hidden", health.Hidden
	}
	e.report.doubt(view.Doubt, cause)
	if view.Doubt != "" && cause != nil {
		view.Doubt += ": " + e.report.secrets.Message(cause.Error())
	}
	return view
}
