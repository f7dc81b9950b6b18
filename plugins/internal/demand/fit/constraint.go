package fit

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/go-version"
	"github.com/hashicorp/nomad/api"
)

// verdict is ordered so that min is "and".
type verdict uint8

const (
	no verdict = iota
	maybe
	yes
)

func verdictOf(ok bool) verdict {
	if ok {
		return yes
	}
	return no
}

// agree is the verdict on something that may turn out either way.
func agree(a, b verdict) verdict {
	if a == b {
		return a
	}
	return maybe
}

// value is one thing that a name may stand for on a node.
type value struct {
	state state
	text  string
}

type state uint8

const (
	known state = iota
	missing
	// digested has the digests of the value's comma-separated parts as its text.
	digested
	// fresh is a unique value of a node that is yet to be launched. Its text, if
	// any, is what a node like it had.
	fresh
	// unknown is set, to who knows what.
	unknown
	// presumed is left out of a shape's description, and meets any constraint.
	presumed
)

// reader is a node or a shape. It returns at least one value.
type reader interface{ read(name string) []value }

// operand is one side of a constraint: a literal text, or a name to look up.
type operand struct{ text, name string }

func operandOf(text string) operand {
	if name, ok := strings.CutPrefix(text, "${"); ok {
		return operand{text, strings.TrimSuffix(name, "}")}
	}
	return operand{text: text}
}

func (o operand) on(r reader) []value {
	if o.name == "" {
		return []value{{known, o.text}}
	}
	return r.read(o.name)
}

type constraint struct {
	left, right operand
	operator    string
	// test is the operator with a literal right side, parsed once.
	test func(left string) bool
}

func constraintOf(c *api.Constraint) constraint {
	parsed := constraint{left: operandOf(c.LTarget), right: operandOf(c.RTarget), operator: c.Operand}
	switch c.Operand {
	case "", "==", "is":
		parsed.operator = "="
	case "not":
		parsed.operator = "!="
	case api.ConstraintSetContainsAll:
		parsed.operator = api.ConstraintSetContains
	}
	if parsed.right.name == "" {
		parsed.test = testOf(parsed.operator, c.RTarget)
	}
	return parsed
}

// String is logged and stored, so it leaves out a text that is compared with a secret.
func (c constraint) String() string {
	beside := func(o, other operand) string {
		if o.name == "" && o.text != "" && secretName.MatchString(other.name) {
			return "(hidden)"
		}
		return o.text
	}
	return strings.TrimSpace(beside(c.left, c.right) + " " + c.operator + " " + beside(c.right, c.left))
}

func (c constraint) on(r reader) verdict {
	lefts, rights := c.left.on(r), c.right.on(r)
	result := c.between(lefts[0], rights[0])
	for i, left := range lefts {
		for j, right := range rights {
			if i+j > 0 {
				result = agree(result, c.between(left, right))
			}
		}
	}
	return result
}

func (c constraint) between(left, right value) verdict {
	if left.state != known && right.state == known && c.left.name != "" {
		return c.against(left, right.text)
	}
	switch {
	case left.state == presumed || right.state == presumed:
		return yes
	case c.operator == api.ConstraintAttributeIsSet || c.operator == api.ConstraintAttributeIsNotSet:
		return c.against(left, "")
	case left.state == missing || right.state == missing:
		return verdictOf(c.operator == "!=" && left.state != right.state)
	case left.state == known && right.state == known && c.test != nil:
		return verdictOf(c.test(left.text))
	case left.state == known && right.state == known:
		return verdictOf(testOf(c.operator, right.text)(left.text))
	case left.state == known && (c.operator == "=" || c.operator == "!="):
		return c.against(right, left.text)
	}
	return maybe
}

// against judges a value that is not known in full.
func (c constraint) against(v value, text string) verdict {
	switch {
	case v.state == presumed:
		return yes
	case c.operator == api.ConstraintAttributeIsSet:
		return verdictOf(v.state != missing)
	case c.operator == api.ConstraintAttributeIsNotSet:
		return verdictOf(v.state == missing)
	case v.state == missing:
		return verdictOf(c.operator == "!=")
	case v.state == unknown:
		return maybe
	}
	switch c.operator {
	case "=", "!=", api.ConstraintSetContains, api.ConstraintSetContainsAny:
		if v.state == fresh {
			// No job can name a node that does not exist yet.
			return verdictOf(c.operator == "!=")
		}
		return verdictOf(testOf(c.operator, digest(text))(v.text))
	case api.ConstraintRegex:
		if v.state == fresh && v.text != "" && c.test != nil {
			return verdictOf(c.test(v.text))
		}
	}
	return maybe
}

// testOf returns an operator's test of a value that is set.
func testOf(operator, right string) func(left string) bool {
	switch operator {
	case "=":
		return func(left string) bool { return left == right }
	case "!=":
		return func(left string) bool { return left != right }
	case "<", "<=", ">", ">=":
		return func(left string) bool { return ordered(operator, compare(left, right)) }
	case api.ConstraintRegex:
		if pattern, err := regexp.Compile(right); err == nil {
			return pattern.MatchString
		}
	case api.ConstraintSetContains:
		wanted := parts(right)
		return func(left string) bool { return countIn(wanted, parts(left)) == len(wanted) }
	case api.ConstraintSetContainsAny:
		wanted := parts(right)
		return func(left string) bool { return countIn(wanted, parts(left)) > 0 }
	case api.ConstraintVersion:
		if wanted, err := version.NewConstraint(right); err == nil {
			return func(left string) bool {
				v, err := version.NewVersion(left)
				return err == nil && wanted.Check(v)
			}
		}
	case api.ConstraintSemver:
		return func(left string) bool { return meetsSemver(left, right) }
	}
	return func(string) bool { return false }
}

// compare orders numbers as numbers, and anything else as text.
func compare(left, right string) int {
	if l, err := strconv.ParseInt(left, 10, 64); err == nil {
		if r, err := strconv.ParseInt(right, 10, 64); err == nil {
			return cmp.Compare(l, r)
		}
	}
	if l, err := strconv.ParseFloat(left, 64); err == nil {
		if r, err := strconv.ParseFloat(right, 64); err == nil {
			return cmp.Compare(l, r)
		}
	}
	return strings.Compare(left, right)
}

func ordered(operator string, order int) bool {
	switch operator {
	case "", "=":
		return order == 0
	case "!=":
		return order != 0
	case "<":
		return order < 0
	case "<=":
		return order <= 0
	case ">":
		return order > 0
	case ">=":
		return order >= 0
	}
	return false
}

// meetsSemver differs from the version operator in that a pre-release is
// ordered like any other version, and that there is no "~>".
func meetsSemver(text, wanted string) bool {
	have, err := version.NewSemver(text)
	if err != nil {
		return false
	}
	for _, term := range parts(wanted) {
		number := strings.TrimLeft(term, "<>=!")
		bound, err := version.NewSemver(strings.TrimSpace(number))
		if err != nil || !ordered(strings.TrimSuffix(term, number), have.Compare(bound)) {
			return false
		}
	}
	return true
}

func parts(list string) []string {
	all := strings.Split(list, ",")
	for i := range all {
		all[i] = strings.TrimSpace(all[i])
	}
	return all
}

func countIn(wanted, have []string) (n int) {
	for _, item := range wanted {
		if slices.Contains(have, item) {
			n++
		}
	}
	return n
}

// matchesGlob knows only "*", as a job's datacenters do.
func matchesGlob(pattern, text string) bool {
	pieces := strings.Split(pattern, "*")
	if len(pieces) == 1 {
		return pattern == text
	}
	text, ok := strings.CutPrefix(text, pieces[0])
	for i := 1; ok && i < len(pieces)-1; i++ {
		_, text, ok = strings.Cut(text, pieces[i])
	}
	return ok && strings.HasSuffix(text, pieces[len(pieces)-1])
}
