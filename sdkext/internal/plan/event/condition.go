package event

import (
	"slices"
	"time"
)

// namedMachines is how many machines a condition names.
const namedMachines = 10

// Condition is something amiss, for as long as it lasts. As an event it is its
// own beginning.
type Condition struct {
	// Kind is one of a few fixed words, such as "node_down".
	Kind string
	// Pool is empty if the condition is the whole group's.
	Pool string
	// Count is how many machines it concerns, and Machines names the first few.
	Count    int
	Machines []string
	Since    time.Time
	// Message says what is wrong and what the target does about it.
	Message string
}

func (c Condition) Line() Line {
	l := line(Warn, "group needs attention", "condition", c.Kind, "detail", c.Message)
	if c.Pool != "" {
		l.Fields = append(l.Fields, "pool", c.Pool)
	}
	if c.Count > 0 {
		l.Fields = append(l.Fields, "count", c.Count, "machines", c.Machines)
	}
	return l
}

// Conditions takes all that now hold, at most one for each kind and pool. It
// records those that are new or name a new machine, and gives them with their
// start, their count and no more machines than a record has room for.
func (r *Recorder) Conditions(now time.Time, current []Condition) []Condition {
	began, byCause := map[string]time.Time{}, map[string]int{}
	var causes []string
	for i := range current {
		c := &current[i]
		key := c.Kind + " " + c.Pool
		if since, known := r.began[key]; known {
			c.Since = since
		} else if c.Since.IsZero() {
			c.Since = now
		}
		began[key] = c.Since
		for _, machine := range append([]string{""}, c.Machines...) {
			causes, byCause[key+" "+machine] = append(causes, key+" "+machine), i
		}
		c.Count = max(c.Count, len(c.Machines))
		c.Machines = slices.Sorted(slices.Values(c.Machines))[:min(len(c.Machines), namedMachines)]
	}
	r.began = began

	begun, _ := r.standing.Set("conditions", causes...)
	var news []int
	for _, cause := range begun {
		if i := byCause[cause]; !slices.Contains(news, i) {
			news = append(news, i)
			r.Add(current[i])
		}
	}
	return current
}
