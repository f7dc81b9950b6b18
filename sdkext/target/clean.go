package target

import (
	"errors"
	"slices"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// All text from a provider or from Nomad passes through here on its way to the
// planner, and so to the log, the metrics, the ledger and the agent.

// cleanError has safe text, and still matches what the original does.
type cleanError struct {
	text  string
	cause error
}

func (e *cleanError) Error() string { return e.text }
func (e *cleanError) Unwrap() error { return e.cause }

func (p *Plugin) clean(err error) error {
	if err == nil {
		return nil
	}
	cause := err
	if list, ok := errors.AsType[refusal.List](err); ok {
		cause = p.cleanRefusals(list)
	}
	return &cleanError{p.secrets.Message(err.Error()), cause}
}

// cleanRefusals gives a copy, for a provider may keep the list.
func (p *Plugin) cleanRefusals(list refusal.List) refusal.List {
	list = slices.Clone(list)
	for i := range list {
		// A quota's name and a zone may have been cut out of the message.
		r := &list[i]
		p.cleanTexts(&r.Code, &r.Message, &r.Zone, &r.Scope.Quota)
	}
	return list
}

func (p *Plugin) cleanTexts(texts ...*string) {
	for _, text := range texts {
		*text = p.secrets.Message(*text)
	}
}

func (p *Plugin) cleanObservation(o *provider.Observation) {
	o.Refusals, o.Rejected, o.Warnings = p.cleanRefusals(o.Refusals), p.cleanRefusals(o.Rejected), slices.Clone(o.Warnings)
	p.cleanTexts(&o.NoGrowth, &o.NoRemoval)
	for i := range o.Warnings {
		p.cleanTexts(&o.Warnings[i])
	}
	if slices.ContainsFunc(o.Members, func(m provider.Member) bool { return len(m.Refusals) > 0 }) {
		o.Members = slices.Clone(o.Members)
		for i := range o.Members {
			o.Members[i].Refusals = p.cleanRefusals(o.Members[i].Refusals)
		}
	}
}
