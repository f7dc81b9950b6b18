package bundle

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/strategy"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/agentfiles"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/validate"
)

func checkChain(v *validate.Setup, p *validate.Policy, c awareCheck, groups map[string]*validate.Policy) {
	// Each member is compared with the first, so that one odd member is one error.
	var first *validate.Policy
	for _, link := range c.Chain {
		member := groups[link.Group]
		if link.Group == c.Group {
			member = p
			checkBounds(v, p, c, link)
		}
		switch {
		case member == nil:
			missingMember(v, p, c, link.Group, groups)
		case slices.ContainsFunc(awareChecks(member), func(other awareCheck) bool { return other.invalid }):
		case len(chained(member)) == 0:
			v.Add(failure, c.Strategy.Locate(keyChain), "chain member %q would take no share: its policy at %s has no check with a chain", link.Group, member.Position)
		case first == nil:
			first = member
		}
	}
	if first == nil {
		return
	}
	if model := chained(first)[0]; !slices.Equal(c.Chain, model.Chain) {
		v.Add(failure, c.Strategy.Locate(keyChain), "the chain differs from that at %s, so the members would deal out demand differently", model.Strategy.Locate(keyChain))
	}
	if first != p {
		checkSameDemand(v, p, c, first)
	}
}

func chained(p *validate.Policy) []awareCheck {
	return slices.DeleteFunc(awareChecks(p), func(c awareCheck) bool { return len(c.Chain) == 0 })
}

func checkBounds(v *validate.Setup, p *validate.Policy, c awareCheck, link strategy.Link) {
	open := link.Max == strategy.Unbounded
	if !p.BoundsKnown || int64(link.Min) == p.Min && (open || int64(link.Max) == p.Max) {
		return
	}
	at, wanted := c.Strategy.Locate(keyChain), fmt.Sprintf("%s:%d-%d", link.Group, p.Min, p.Max)
	if open && link.Min == 0 {
		v.Add(warning, at, "the chain does not know that the policy has min = %d; write %q", p.Min, wanted)
		return
	}
	v.Add(failure, at, "the chain's bounds for %q disagree with the policy's min and max; expected %q", link.Group, wanted)
}

// checkSameDemand looks for the check of the first member that measures what this one does.
func checkSameDemand(v *validate.Setup, p *validate.Policy, c awareCheck, first *validate.Policy) {
	models, own := chained(first), measure(v, p, c.Check)
	if len(chained(p)) < len(models) {
		v.Add(failure, p.Position, "the policy has fewer checks with a chain than policy %q at %s; every member must measure the same", first.Name, first.Position)
	}
	twins := slices.DeleteFunc(slices.Clone(models), func(m awareCheck) bool { return measure(v, first, m.Check) != own })
	if len(twins) == 0 {
		model := models[max(0, slices.IndexFunc(models, func(m awareCheck) bool { return m.Name == c.Name }))]
		v.Add(failure, c.Locate("query"), "chain members must measure the same, but this check asks %.200s and that at %s asks %.200s",
			own, model.Locate("query"), measure(v, first, model.Check))
		return
	}
	if !slices.ContainsFunc(twins, func(m awareCheck) bool { return m.Mode == c.Mode && maps.Equal(modeKeys(m), modeKeys(c)) }) {
		v.Add(warning, c.Strategy.Position, "the mode or its keys differ from those at %s, so the members may disagree on the demand", twins[0].Strategy.Position)
	}
}

func modeKeys(c awareCheck) map[string]string {
	keys := maps.Clone(c.Strategy.Values)
	for _, key := range []string{keyGroup, keyChain, "mode", "shift_on", "fallback_delay", "return_to_preferred"} {
		delete(keys, key)
	}
	return keys
}

func measure(v *validate.Setup, p *validate.Policy, c agentfiles.Check) string {
	return fmt.Sprintf("%s for %q", c.Source, strings.Join(strings.Fields(v.ExpandedQuery(p, c)), " "))
}
