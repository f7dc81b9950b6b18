package target

import (
	"fmt"

	"github.com/hashicorp/go-hclog"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
)

var levels = map[event.Level]hclog.Level{
	event.Debug: hclog.Debug, event.Info: hclog.Info, event.Warn: hclog.Warn, event.Error: hclog.Error,
}

// report gives an event to the log, the history and the metrics.
func (l *loop) report(e event.Event) {
	if line := e.Line(); line.Level != event.Silent {
		l.log.Log(levels[line.Level], line.Message, line.Fields...)
		l.history.add(e)
	}
	switch metrics := l.plugin.metrics; e := e.(type) {
	case event.Refused:
		metrics.Refused(l.key.series(), e.Hold.Pool, e.Hold.Refusal)
	case event.CallFailed:
		if e.Call != event.Tidy {
			metrics.Refused(l.key.series(), e.Pool, e.Cause)
		}
	case event.Requested:
		if e.Shifted {
			metrics.Shifted(l.key.series(), e.Pool, e.Units)
		}
	case event.DryRunPlan:
		l.dryRunPlan = fmt.Sprintf("for a count of %d it would do this: %s", e.Count, e.Plan)
	case event.Replaced:
		metrics.Replaced(l.key.series(), e.Pool, e.Reason)
	case event.DrainStarted:
		metrics.Drained(l.key.series(), e.Pool)
	}
}

// logWaiting is logReadiness for a group that cannot start.
func (l *loop) logWaiting(notReady string) {
	if notReady == waitingForLedger {
		l.logReadiness(notReady)
	} else if l.logged.Begins("not ready", notReady) {
		l.log.Warn("not ready", "reason", notReady)
	}
}

// logReadiness logs the reason when it changes, since the agent never does.
func (l *loop) logReadiness(notReady string) {
	if notReady == "" && l.logged.Ends("not ready") {
		l.log.Info("ready")
	} else if notReady != "" && l.logged.Begins("not ready", notReady) {
		l.log.Info("not ready", "reason", notReady)
	}
}
