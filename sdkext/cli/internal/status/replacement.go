package status

import (
	"fmt"
	"slices"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/redact"
)

const rolloutStopped = "rollout_stopped"

// replacement counts machines, whatever their weight.
type replacement struct {
	Outdated    int    `json:"outdated"`
	Due         int    `json:"due"`
	Underway    int    `json:"underway"`
	Interrupted int    `json:"interrupted"`
	Waiting     string `json:"waiting"`
}

func replacementOf(r ledger.Replacement) replacement {
	return replacement{r.Outdated, r.Due, r.Underway, r.Interrupted, redact.Hide(r.Waiting)}
}

// beingReplaced leaves out the machines of a rollout that has stopped.
func (g group) beingReplaced() int {
	if slices.ContainsFunc(g.Conditions, func(c condition) bool { return c.Kind == rolloutStopped }) {
		return g.Replacement.Interrupted
	}
	return g.Replacement.Interrupted + g.Replacement.Underway
}

func (p *page) replacement(r replacement) {
	if r == (replacement{}) {
		return
	}
	line := fmt.Sprintf("%d outdated, %d due, %d under way, %d interrupted", r.Outdated, r.Due, r.Underway, r.Interrupted)
	if r.Waiting != "" {
		line += "; waiting for " + r.Waiting
	}
	p.line("  replacement: %s", line)
}
