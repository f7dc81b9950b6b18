package demand

import (
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/once"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/redact"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/telemetry"
)

// reporter says in the log what has changed, and keeps the metrics.
type reporter struct {
	log     hclog.Logger
	metrics *telemetry.Recorder
	secrets *redact.Secrets
	logged  once.Conditions
}

func (r *reporter) mistakes(query string, warnings []settings.Warning) {
	var messages []string
	for _, w := range warnings {
		messages = append(messages, w.Message)
	}
	begun, _ := r.logged.Set("query "+query, messages...)
	for _, message := range begun {
		r.log.Warn("mistake in a query", "query", r.secrets.Message(query), "warning", message)
	}
}

// doubt goes by the kind of doubt alone, since a cause may differ at each try.
func (r *reporter) doubt(doubt string, cause error) {
	const subject = "nomad"
	switch {
	case doubt == "" && r.logged.Ends(subject):
		r.log.Info("Nomad can be read in full again")
	case doubt != "" && cause != nil && r.logged.Begins(subject, doubt):
		r.log.Warn("no group will shrink", "reason", doubt, "error", r.secrets.Message(cause.Error()))
	}
}

// answer also makes the record's texts safe, since they quote jobs.
func (r *reporter) answer(n *ledger.Need, interval time.Duration) {
	log := r.log.With("group", n.Subject)
	var unplaceable []string
	for i := range n.Unplaceable.Named {
		w := &n.Unplaceable.Named[i]
		w.Reason = r.secrets.Message(w.Reason)
		unplaceable = append(unplaceable, w.Namespace+"\x00"+w.Job+"\x00"+w.TaskGroup)
	}
	begun, _ := r.logged.Set("unplaceable "+n.Subject, unplaceable...)
	for _, name := range begun {
		w := n.Unplaceable.Named[slices.Index(unplaceable, name)]
		log.Warn("buying no nodes for waiting work", "namespace", w.Namespace, "job", w.Job, "task_group", w.TaskGroup,
			"allocations", w.Allocations, "reason", w.Reason)
	}

	switch subject := "passed over " + n.Subject; {
	case n.PassedOver == "":
		r.logged.Ends(subject)
	case r.logged.Begins(subject, n.PassedOver):
		log.Info("waiting work tries later groups first", "reason", n.PassedOver)
	}
	log.Debug("answered", "nodes_needed", n.Needed, "count", n.Count, "new", n.New, "idle", n.Idle, "waiting", n.Waiting.Allocations)
	r.metrics.Answered(*n, interval)
}
