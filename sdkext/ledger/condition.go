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
	// Causes are set if they differ from machine to machine.
	Causes []Cause `json:"causes,omitempty"`
}

// Cause is why a condition holds of some machines, of which it names the first few.
type Cause struct {
	Why      string   `json:"why"`
	Count    int      `json:"count"`
	Machines []string `json:"machines"`
}
