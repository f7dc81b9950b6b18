package event

import (
	"cmp"
	"maps"
	"slices"
	"strings"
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
	// Causes are set if they differ from machine to machine.
	Causes Causes
	// Level is that of its beginning, if it is no warning.
	Level Level
}

// Cause is why a condition holds of some machines.
type Cause struct {
	Why      string
	Count    int
	Machines []string
}

// Causes keep the order in which they were first met.
type Causes []Cause

// Add notes one machine's.
func (cs *Causes) Add(why, machine string) {
	i := slices.IndexFunc(*cs, func(c Cause) bool { return c.Why == why })
	if i < 0 {
		i, *cs = len(*cs), append(*cs, Cause{Why: why})
	}
	c := &(*cs)[i]
	c.Count, c.Machines = c.Count+1, append(c.Machines, machine)
}

// Machines gives those of all the causes.
func (cs Causes) Machines() (machines []string) {
	for _, c := range cs {
		machines = append(machines, c.Machines...)
	}
	return machines
}

func firstFew(machines []string) []string {
	return slices.Sorted(slices.Values(machines))[:min(len(machines), namedMachines)]
}

// ConditionEnded follows a Condition.
type ConditionEnded struct{ Kind, Pool string }

func (e ConditionEnded) Line() Line {
	l := line(Debug, "condition ended", "condition", e.Kind)
	if e.Pool != "" {
		l.Fields = append(l.Fields, "pool", e.Pool)
	}
	return l
}

func (c Condition) Line() Line {
	l := line(cmp.Or(c.Level, Warn), "group needs attention", "condition", c.Kind, "detail", c.Message)
	if len(c.Causes) > 0 {
		l.Fields = append(l.Fields, "cause", c.Causes[0].Why)
	}
	if c.Pool != "" {
		l.Fields = append(l.Fields, "pool", c.Pool)
	}
	if c.Count > 0 {
		l.Fields = append(l.Fields, "count", c.Count)
	}
	if len(c.Machines) > 0 {
		l.Fields = append(l.Fields, "machines", c.Machines)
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
		} else {
			c.Since = cmp.Or(r.beganEarlier[key], c.Since, now)
			delete(r.beganEarlier, key)
		}
		began[key] = c.Since
		for _, machine := range append([]string{""}, c.Machines...) {
			causes, byCause[key+" "+machine] = append(causes, key+" "+machine), i
		}
		c.Count = max(c.Count, len(c.Machines))
		c.Machines, c.Causes = firstFew(c.Machines), slices.Clone(c.Causes)
		for i := range c.Causes {
			c.Causes[i].Machines = firstFew(c.Causes[i].Machines)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(r.began)) {
		if kind, pool, _ := strings.Cut(key, " "); began[key].IsZero() {
			r.Add(ConditionEnded{kind, pool})
		}
	}
	if r.began = began; now.After(r.restoredUntil) {
		r.beganEarlier = nil
	}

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

// foundAgainWithin is how long a new process takes to find what still holds.
const foundAgainWithin = time.Minute

// RestoreConditions takes those of an earlier process, so that they keep their age.
func (r *Recorder) RestoreConditions(now time.Time, earlier []Condition) {
	r.beganEarlier, r.restoredUntil = map[string]time.Time{}, now.Add(foundAgainWithin)
	for _, c := range earlier {
		if c.Since.Before(now) {
			r.beganEarlier[c.Kind+" "+c.Pool] = c.Since
		}
	}
}
