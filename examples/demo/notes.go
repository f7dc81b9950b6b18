package main

import (
	"fmt"
	"strings"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/rig"
)

// noteworthy lists the log messages to show, and the fields of each.
var noteworthy = map[string][]string{
	"capacity refused":                      {"group", "pool", "zone", "class", "code", "asked", "got", "error"},
	"capacity refused again":                {"group", "pool", "class", "asked", "got"},
	"request failed and will be retried":    {"pool", "class", "code"},
	"requested capacity":                    {"group", "pool", "units", "reason"},
	"refusal cleared":                       {"pool", "reason"},
	"lowering goal":                         {"group", "from", "to", "reason"},
	"waiting work tries later groups first": {"group", "reason"},
	"draining node":                         {"group", "goal"},
	"terminating drained machine":           {"group"},
}

// notes follows an agent's log.
type notes struct {
	log  *rig.Log
	read int
	// reasons keeps what the strategy says at every evaluation from being shown each time.
	reasons map[string]bool
}

func notesOf(c *cluster) *notes { return &notes{log: c.Log, reasons: map[string]bool{}} }

// next returns what is new and worth showing, with repeats counted.
func (n *notes) next() (lines []string) {
	entries, times := n.log.Entries(), map[string]int{}
	for _, e := range entries[n.read:] {
		line := note(e)
		if line == "" || n.reasons[line] {
			continue
		}
		n.reasons[line] = e.Message == rig.Evaluated
		if times[line]++; times[line] == 1 {
			lines = append(lines, line)
		}
	}
	n.read = len(entries)
	for i, line := range lines {
		if times[line] > 1 {
			lines[i] += fmt.Sprintf(" (%d times)", times[line])
		}
	}
	return lines
}

func note(e rig.Entry) string {
	if reason := e.Fields["reason"]; e.Message == rig.Evaluated {
		if !strings.HasPrefix(reason, "holding back") && !strings.Contains(reason, "shifted from") {
			return ""
		}
		// The scope and the time would take three more lines.
		reason, _, _ = strings.Cut(reason, " (")
		return "strategy: " + reason
	}
	fields, listed := noteworthy[e.Message]
	alarming := e.Level == "warn" || e.Level == "error"
	if !listed && !alarming {
		return ""
	}
	line := e.Message
	if alarming {
		line = strings.ToUpper(e.Level) + " " + line
	}
	if !listed {
		fields = []string{"error", "warning", "reason"}
	}
	for _, key := range fields {
		switch value := e.Fields[key]; {
		case value == "", key == "pool" && value == "default", key == "group" && value == class:
		case strings.Contains(value, " "):
			line += fmt.Sprintf(" %s=%q", key, value)
		default:
			line += fmt.Sprintf(" %s=%s", key, value)
		}
	}
	return line
}
