// Package once helps to say a thing once while it holds. Every evaluation finds
// the same faults again, and a log that repeats them hides the next one.
package once

import (
	"slices"
	"sync"
)

// Conditions remembers what now holds on each subject. The zero value is ready
// for use, from any number of goroutines.
type Conditions struct {
	mu     sync.Mutex
	causes map[string][]string
}

// Set replaces all that holds on the subject. It gives the causes that are new,
// sorted, and reports whether the last one has just ended.
func (c *Conditions) Set(subject string, causes ...string) (begun []string, ended bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.causes[subject]
	if len(causes) == 0 {
		delete(c.causes, subject)
		return nil, len(before) > 0
	}
	if c.causes == nil {
		c.causes = map[string][]string{}
	}
	c.causes[subject] = slices.Compact(slices.Sorted(slices.Values(causes)))
	for _, cause := range c.causes[subject] {
		if _, known := slices.BinarySearch(before, cause); !known {
			begun = append(begun, cause)
		}
	}
	return begun, false
}

// Begins makes the cause the subject's only one, and reports whether it is new.
func (c *Conditions) Begins(subject, cause string) bool {
	begun, _ := c.Set(subject, cause)
	return len(begun) > 0
}

// Ends forgets the subject, and reports whether anything held.
func (c *Conditions) Ends(subject string) bool {
	_, ended := c.Set(subject)
	return ended
}
