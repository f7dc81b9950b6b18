package target

import (
	"slices"
	"strings"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

// controlsPoll is the pace at which a group that is busy between two evaluations
// looks for commands.
const controlsPoll = 5 * time.Second

// controls is what operators have told a group, as last read. It stands while the
// ledger cannot be read or has lost the record, for neither is a resume.
type controls struct {
	readAt   time.Time
	pauses   []ledger.Pause
	commands []ledger.Command
	answers  []ledger.Answer
	// handed has the commands that the planner has been given, by ID.
	handed map[string]*plan.Command
}

func (c *controls) answered(id string) bool {
	return slices.ContainsFunc(c.answers, func(a ledger.Answer) bool { return a.ID == id })
}

// take never changes a slice in place, since published records share them.
func (c *controls) take(record *ledger.Controls) {
	c.commands = record.Commands
	c.pauses = slices.DeleteFunc(record.Pauses, func(p ledger.Pause) bool {
		// One that has run out stays in the record, and is news only once.
		return p.Over(time.Now()) && !slices.ContainsFunc(c.pauses, func(known ledger.Pause) bool { return known.Pool == p.Pool })
	})
	c.answers = slices.DeleteFunc(slices.Clone(c.answers), func(a ledger.Answer) bool {
		return !slices.ContainsFunc(c.commands, func(command ledger.Command) bool { return command.ID == a.ID })
	})
}

func (h host) readControls(step *plan.ReadControls) {
	if h.key.dryRun {
		return
	}
	c := &h.controls
	if status := h.call != nil && h.call.demand == nil; status || time.Since(c.readAt) >= controlsPoll {
		c.readAt = time.Now()
		if record, _ := h.backend.ledger.ReadControls(h.ctx, h.key.name); record != nil { // The ledger logs its own faults.
			c.take(record)
		}
	}

	c.pauses = slices.DeleteFunc(slices.Clone(c.pauses), func(p ledger.Pause) bool {
		switch {
		case p.Over(time.Now()):
			h.report(event.PauseOver{Pool: p.Pool})
			return true
		case p.Pool == "":
			step.Paused = true
		default:
			step.PausedPools = append(step.PausedPools, p.Pool)
		}
		return false
	})

	c.handed = map[string]*plan.Command{}
	for _, command := range c.commands {
		if c.answered(command.ID) || command.Lapsed(time.Now()) {
			continue
		}
		switch retry := command.Verb == ledger.VerbRetry; {
		case command.Verb.ChangesPauses():
			h.answer(command, pauseAnswer(command, step), false)
		case retry || command.Verb == ledger.VerbReplace && len(command.Nodes) > 0:
			c.handed[command.ID] = &plan.Command{Retry: retry, Replace: command.Nodes, At: command.At}
			step.Commands = append(step.Commands, c.handed[command.ID])
		default:
			h.answer(command, "this release does not know the command", true)
		}
	}
}

// pauseAnswer says how things stand, which a later command may have changed again.
func pauseAnswer(command ledger.Command, now *plan.ReadControls) string {
	switch {
	case command.Pool != "" && slices.Contains(now.PausedPools, command.Pool):
		return "the pool takes no growth"
	case now.Paused && command.Pool != "":
		return "the whole group is still paused"
	case now.Paused:
		return "the group launches, drains and terminates nothing"
	case command.Pool != "":
		return "the pool takes growth again"
	case len(now.PausedPools) > 0:
		return "the group scales again, but for the paused pools " + strings.Join(now.PausedPools, ", ")
	default:
		return "the group scales again"
	}
}

// collectAnswers takes those that the planner has given.
func (l *loop) collectAnswers() {
	for _, command := range l.controls.commands {
		if handed := l.controls.handed[command.ID]; handed != nil && handed.Answer != "" && !l.controls.answered(command.ID) {
			l.answer(command, handed.Answer, handed.Refused)
		}
	}
}

func (l *loop) answer(command ledger.Command, text string, refused bool) {
	clean := l.plugin.secrets.Message
	e := event.Commanded{Verb: clean(string(command.Verb)), By: clean(command.By), Answer: clean(text), Refused: refused}
	argument := func(name, value string) {
		if value != "" {
			e.Arguments = append(e.Arguments, name, clean(value))
		}
	}
	argument("pool", command.Pool)
	argument("nodes", strings.Join(command.Nodes, " "))
	argument("reason", command.Reason)
	if command.For > 0 {
		argument("for", command.For.String())
	}
	l.report(e)
	l.controls.answers = append(slices.Clip(l.controls.answers), ledger.Answer{ID: command.ID, Text: e.Answer, Refused: refused})
}
