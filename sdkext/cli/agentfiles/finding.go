package agentfiles

import (
	"cmp"
	"fmt"
	"slices"
)

// Position is a place in a file. Line is 0 for the file as a whole.
type Position struct {
	File string
	Line int
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Severity is printed before a finding's message.
type Severity string

// The severities. Only an Error fails a validation.
const (
	Error     Severity = "error"
	Warning   Severity = "warning"
	Unchecked Severity = "could not check"
)

// Finding is something to tell the files' author.
type Finding struct {
	Position
	Severity Severity
	Message  string
	// ofKey is set if it holds whatever the key's value.
	ofKey bool
}

func (f Finding) String() string { return fmt.Sprintf("%s: %s: %s", f.Position, f.Severity, f.Message) }

// Findings collects findings.
type Findings []Finding

// Add notes a finding.
func (fs *Findings) Add(severity Severity, at Position, format string, args ...any) {
	*fs = append(*fs, Finding{Position: at, Severity: severity, Message: fmt.Sprintf(format, args...)})
}

// AddForKey notes a finding that holds even if a template supplies the key's value.
func (fs *Findings) AddForKey(severity Severity, at Position, format string, args ...any) {
	fs.Add(severity, at, format, args...)
	(*fs)[len(*fs)-1].ofKey = true
}

// Sorted gives each finding once, by file and line.
func (fs *Findings) Sorted() Findings {
	return slices.Compact(slices.SortedFunc(slices.Values(*fs), func(a, b Finding) int {
		return cmp.Or(
			cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line),
			cmp.Compare(a.Severity, b.Severity), cmp.Compare(a.Message, b.Message),
		)
	}))
}

// Of gives the findings of one severity.
func (fs *Findings) Of(severity Severity) Findings {
	return slices.DeleteFunc(slices.Clone(*fs), func(f Finding) bool { return f.Severity != severity })
}
