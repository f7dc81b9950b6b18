package ledger

import "time"

// Condition is something amiss in a group, for as long as it lasts.
type Condition struct {
	// Kind is one of a few fixed words, such as "node_down".
	Kind string `json:"kind"`
	// Pool is empty if the condition is the whole group's.
	Pool string `json:"pool,omitempty"`
	// Count is how many machines it concerns, and Machines names the first few.
	Count    int       `json:"count,omitempty"`
	Machines []string  `json:"machines,omitempty"`
	Since    time.Time `json:"since"`
	// Message says what is wrong and what the target does about it.
	Message string `json:"message"`
}
