// Package strategy is the capacity-aware strategy. It computes demand as the
// agent's own strategies do, holds a raise back while the target has no pool
// to ask, and divides demand along a chain of policies.
package strategy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad-autoscaler/plugins/base"
	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/query"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/guard"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/once"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/telemetry"
)

// Name is the agent's name for the driver.
const Name = "capacity-aware"

// Plugin is the agent's strategy.Strategy.
type Plugin struct {
	log     hclog.Logger
	wrap    func(http.RoundTripper) http.RoundTripper
	ledger  atomic.Pointer[ledger.Ledger]
	metrics *telemetry.Recorder
	memory  memory
	starts  starts
	logged  once.Conditions
}

// New returns a plugin that is waiting for SetConfig. wrap, if not nil, is put
// around the transport to Nomad.
func New(log hclog.Logger, wrap func(http.RoundTripper) http.RoundTripper) *Plugin {
	return &Plugin{log: log, wrap: wrap, metrics: telemetry.New(Name, log)}
}

// Close stops the export of metrics.
func (p *Plugin) Close() { p.metrics.Close() }

// PluginInfo names the plugin to the agent.
func (p *Plugin) PluginInfo() (*base.PluginInfo, error) {
	return &base.PluginInfo{Name: Name, PluginType: sdk.PluginTypeStrategy}, nil
}

// CheckAgent checks the agent's plugin block, without the network.
func CheckAgent(block map[string]string) ([]settings.Warning, error) {
	_, err := ledger.Open(block, hclog.NewNullLogger(), nil)
	warnings := settings.Unknown(block, slices.Concat(ledger.Keys(), telemetry.Keys()))
	return append(warnings, telemetry.Check(block)...), err
}

// SetConfig is called at the start and at every reload.
func (p *Plugin) SetConfig(block map[string]string) error {
	warnings, err := CheckAgent(block)
	for _, w := range warnings {
		p.log.Warn("ignoring a key of the plugin block", "warning", w.Message)
	}
	if err != nil {
		return err
	}
	records, err := ledger.Open(block, p.log, p.measure)
	if err == nil {
		p.ledger.Store(records)
		p.metrics.Configure(block)
	}
	return err
}

// Run never returns a nil evaluation, and never panics: either would end the
// process, and the agent does not relaunch plugins.
func (p *Plugin) Run(eval *sdk.ScalingCheckEvaluation, count int64) (result *sdk.ScalingCheckEvaluation, err error) {
	err = guard.Call(func() (err error) {
		result, err = p.run(eval, count)
		return err
	})
	return result, err
}

func (p *Plugin) run(eval *sdk.ScalingCheckEvaluation, count int64) (*sdk.ScalingCheckEvaluation, error) {
	records := p.ledger.Load()
	if records == nil {
		return nil, errors.New("the plugin has not been configured")
	}
	config, warnings, err := ParseConfig(eval.Check.Strategy.Config)
	if err != nil {
		return nil, err
	}

	e := &evaluation{
		Plugin: p, Config: config, records: records, input: eval, count: int(count), now: time.Now(),
		log: p.log.With("group", config.Group, "check", eval.Check.Name),
	}
	e.logMistakes(warnings)
	action, err := e.decide(context.Background())
	if err != nil {
		return nil, err
	}
	if action != nil && query.CountsNodes(eval.Check.Query) {
		e.markNodesNeeded(action)
	}
	e.report(action)
	eval.Action = cmp.Or(action, &sdk.ScalingAction{})
	return eval, nil
}

// evaluation is one run of one check.
type evaluation struct {
	*Plugin
	Config
	log     hclog.Logger
	records *ledger.Ledger
	input   *sdk.ScalingCheckEvaluation
	count   int
	now     time.Time
	// own is the group's record, or nil if it has no current one.
	own *ledger.Group
}

func (e *evaluation) logMistakes(warnings []settings.Warning) {
	var messages []string
	for _, w := range warnings {
		messages = append(messages, w.Message)
	}
	// Checks with no group cannot be told apart, so each block is a subject of its own.
	begun, _ := e.logged.Set(fmt.Sprint(e.checkID(), e.input.Check.Strategy.Config), messages...)
	for _, message := range begun {
		e.log.Warn("mistake in the strategy block", "warning", message)
	}
}

func (e *evaluation) warnOnce(subject, message string, fields ...any) {
	if e.logged.Begins(e.Group+"\x00"+subject, message) {
		e.log.Warn(message, fields...)
	}
}

// ended reports whether there had been a warning on the subject.
func (e *evaluation) ended(subject string) bool { return e.logged.Ends(e.Group + "\x00" + subject) }

func (e *evaluation) decide(ctx context.Context) (*sdk.ScalingAction, error) {
	if e.Group == "" {
		return e.runMode(e.count)
	}
	if len(e.Chain) > 0 {
		return e.decideInChain(ctx)
	}
	own := e.records.Group(ctx, e.Group)
	if own == nil || !own.Fresh(e.now) {
		own = e.dryRunRecord(ctx)
	}
	if own == nil {
		e.warnOnce("no record", "the ledger has no fresh record of the group, so its refusals go unheeded", "ledger", e.records.String())
		return e.runMode(e.count)
	}
	e.ended("no record")
	e.own = own

	basis := e.basis(e.count, min(own.Joined, e.count), own.Booting)
	action, err := e.runFrom(basis, own.Booting)
	if action == nil {
		return nil, err
	}
	wanted := demandOf(action, basis)
	if own.Booting && wanted <= e.count {
		e.keepWhileBooting(action, wanted)
		wanted = e.count
	}
	return e.ask(ctx, action, ledger.Demand{Wanted: wanted}), nil
}

func (e *evaluation) runMode(count int) (*sdk.ScalingAction, error) {
	return modes[e.Mode].run(e.log, e.input, count)
}

// checkID tells the group's checks apart, for their names need not be unique.
func (e *evaluation) checkID() string { return e.input.Check.Name + " " + e.input.Check.Query }

// ask publishes the demand, and turns it into an action that the group can act on.
func (e *evaluation) ask(ctx context.Context, action *sdk.ScalingAction, demand ledger.Demand) *sdk.ScalingAction {
	action.Canonicalize()
	action.Count, action.Meta[ledger.MetaGroup] = int64(demand.Wanted), e.Group
	if e.own == nil || e.own.DryRun {
		return action
	}
	// In a cooldown, or held back, this record is all that the target hears.
	demand.Group, demand.Check, demand.NoWait = e.Group, e.checkID(), true
	e.records.PutDemand(ctx, demand, e.own.Interval)
	if e.own.Booting {
		action.Meta[ledger.MetaBooting] = true
	}

	// Only the agent knows the policy's max, so the last evaluation before a
	// retry lets the raise through for it to cap. Taking a drain back needs no pool.
	if held := e.own.Blocked; demand.Wanted > e.count && e.own.Draining == 0 && held != nil && held.Active(e.now.Add(e.own.Interval)) {
		// "Up" to the present count calls no Scale, yet outvotes another check's
		// "down", and lets the agent restore its min.
		action.Direction, action.Count = sdk.ScaleDirectionUp, int64(e.count)
		action.Reason = fmt.Sprintf("holding back a raise to %d: %s", demand.Wanted, describe(held))
		action.Meta[ledger.MetaHeldBack] = demand.Wanted
	}
	return action
}

func describe(h *refusal.Hold) string {
	return fmt.Sprintf("%s %s (%s), next try at %s", h.Class, h.Code, h.Scope, h.Until.UTC().Format(time.RFC3339))
}
