package agentfiles

import (
	"fmt"
	"regexp"
	"slices"
)

// standInForm is a word in every syntax that a value may have, and no two are alike.
const standInForm = `templated\d+x`

var standIns = regexp.MustCompile(`(?i)` + standInForm)

// IsTemplated reports whether a job's template supplies any of the values, or a part of one.
func IsTemplated(values ...string) bool { return slices.ContainsFunc(values, standIns.MatchString) }

// unknowns are the parts of a job's templates that exist only once Nomad has rendered them.
type unknowns struct {
	count int
	// values are the lines that have a directive or a variable of the job.
	values map[Position]bool
	// doubtful are the lines that a directive may leave out or add to.
	doubtful []lineRange
}

type lineRange struct {
	file        string
	first, last int
}

func (u *unknowns) standIn() string {
	u.count++
	return fmt.Sprintf("templated%dx", u.count)
}

func (u *unknowns) note(at Position) {
	if u.values == nil {
		u.values = map[Position]bool{}
	}
	u.values[at] = true
}

func (u *unknowns) doubt(file string, first, last int) {
	u.doubtful = append(u.doubtful, lineRange{file, first, last})
}

func (u *unknowns) inDoubt(at Position) bool {
	return slices.ContainsFunc(u.doubtful, func(r lineRange) bool { return r.file == at.File && r.first <= at.Line && at.Line <= r.last })
}

// Certain gives the findings that hold however the templates are rendered, and
// calls the rest unchecked.
func (f *Files) Certain(findings Findings) Findings {
	if len(f.unknown.values) == 0 {
		return findings
	}
	const depends = "this line depends on a directive or a variable of the job"
	var certain Findings
	for at := range f.unknown.values {
		certain.Add(Unchecked, at, depends)
	}
	for _, finding := range findings {
		switch {
		case IsTemplated(finding.Message), f.unknown.values[finding.Position] && !finding.ofKey:
			certain.Add(Unchecked, finding.Position, depends)
		case finding.Severity != Unchecked && f.unknown.inDoubt(finding.Position):
			certain.Add(Unchecked, finding.Position, "depending on the template's directives: %s", finding.Message)
		default:
			certain = append(certain, finding)
		}
	}
	return certain
}
