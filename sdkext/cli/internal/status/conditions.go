package status

import (
	"fmt"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/internal/plain"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/redact"
)

type condition struct {
	Kind string `json:"kind"`
	Pool string `json:"pool"`
	// Count is how many machines it concerns, of which Machines names the first few.
	Count    int       `json:"count"`
	Machines []string  `json:"machines"`
	Since    time.Time `json:"since"`
	Message  string    `json:"message"`
	Advice   string    `json:"advice"`
	// Causes are set if they differ from machine to machine.
	Causes []cause `json:"causes"`
}

type cause struct {
	Why      string   `json:"why"`
	Count    int      `json:"count"`
	Machines []string `json:"machines"`
}

// conditionsOf adds to the target's conditions those that only a reader of its record can see.
func conditionsOf(r *ledger.Group) []condition {
	conditions := []condition{}
	for _, c := range r.Conditions {
		causes := []cause{}
		for _, of := range c.Causes {
			causes = append(causes, cause{redact.Hide(of.Why), of.Count, append([]string{}, of.Machines...)})
		}
		conditions = append(conditions, condition{
			Kind: c.Kind, Pool: c.Pool, Count: max(c.Count, len(c.Machines)), Machines: append([]string{}, c.Machines...),
			Since: c.Since.UTC(), Message: redact.Hide(c.Message), Advice: advice[c.Kind], Causes: causes,
		})
	}
	ofRecord := func(kind, message string) {
		conditions = append(conditions, condition{Kind: kind, Machines: []string{}, Causes: []cause{}, Since: r.Written.UTC(), Message: message})
	}
	if r.Ahead > clockTolerance {
		ofRecord("clock_ahead", fmt.Sprintf("the record is dated %s in the future; check the clocks of this machine and the agent's", plain.Span(r.Ahead)))
	}
	if r.CheckpointDropped {
		ofRecord("checkpoint_dropped", "the group's state is too large for the ledger, so a restart would forget its goal and its holds")
	}
	return conditions
}

// clockTolerance is what two machines' clocks may differ by without harm.
const clockTolerance = 5 * time.Second

func (p *page) condition(c condition, now time.Time) {
	where := ""
	if c.Pool != "" {
		where = " in pool " + c.Pool
	}
	p.line("  %s%s, for %s: %s", c.Kind, where, plain.Span(now.Sub(c.Since)), c.Message)
	for _, of := range c.Causes {
		p.line("    %s: %s", plain.Some(of.Machines, of.Count), of.Why)
	}
	if len(c.Causes) == 0 && c.Count > 0 {
		p.line("    machines: %s", plain.Some(c.Machines, c.Count))
	}
	if c.Advice != "" {
		p.line("    to do: %s", c.Advice)
	}
}
