package refusal

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"
)

// Refusal is a provider's error with its class and scope.
type Refusal struct {
	Class Class `json:"class"`
	// Scope is what must not be asked for a while. Empty means the pool.
	Scope   Scope  `json:"scope"`
	Code    string `json:"code,omitempty"`
	Message string `json:"message,omitempty"`
	// Zone is where it happened, which may be narrower than Scope.
	Zone string `json:"zone,omitempty"`
	// VCPUs is the size of the refused machine, if known.
	VCPUs int `json:"vcpus,omitempty"`
	// GPUs is its size instead, if the quota that refused it counts those.
	GPUs int `json:"gpus,omitempty"`
	// RetryAfter is how long a throttled caller should wait, if known.
	RetryAfter time.Duration `json:"-"`
	// NoSuchPool is set on the error of a read if the cloud says that the pool
	// itself does not exist. The pool then counts as empty.
	NoSuchPool bool `json:"-"`
}

// String gives the class, code and message.
func (r Refusal) String() string {
	parts := slices.DeleteFunc([]string{string(r.Class), r.Code, r.Message}, func(s string) bool { return s == "" })
	return strings.Join(parts, ": ")
}

// List holds the entries of one reply. Providers return it as their error.
type List []Refusal

// Error gives the first entry, which in a digest is the gravest.
func (l List) Error() string {
	if len(l) == 0 {
		return "refused without a reason"
	}
	return l[0].String()
}

// Has reports whether any entry is of the class.
func (l List) Has(class Class) bool {
	return slices.ContainsFunc(l, func(r Refusal) bool { return r.Class == class })
}

// From gives the digest of the refusals in err. An error that no provider
// classified, such as a dropped connection, is transient.
func From(err error) List {
	if err == nil {
		return nil
	}
	if list, ok := errors.AsType[List](err); ok && len(list) > 0 {
		return list.Digest()
	}
	return List{{Class: Transient, Message: err.Error()}}
}

// gravity orders classes by how much they tell an operator.
var gravity = []Class{Permission, Config, Quota, Capacity, Unknown, Throttle, Transient}

// Digest keeps one entry for each class and scope, gravest first, whatever
// order they came in. Noise is dropped unless it is all there is: a throttled
// EC2 Fleet reply holds one real error among dozens of fillers that read like
// a stock-out.
func (l List) Digest() List {
	digest := slices.DeleteFunc(slices.Clone(l), func(r Refusal) bool { return r.Class == Noise })
	if len(digest) == 0 {
		for _, r := range l {
			r.Class, r.Scope = Unknown, Scope{}
			digest = append(digest, r)
		}
	}
	slices.SortFunc(digest, func(a, b Refusal) int {
		return cmp.Or(
			cmp.Compare(slices.Index(gravity, a.Class), slices.Index(gravity, b.Class)),
			cmp.Compare(a.Scope.String(), b.Scope.String()),
			// The smallest machine refused says most about what a quota has left.
			cmp.Compare(a.GPUs, b.GPUs),
			cmp.Compare(a.VCPUs, b.VCPUs),
			cmp.Compare(b.RetryAfter, a.RetryAfter),
			cmp.Compare(a.Code, b.Code),
			cmp.Compare(a.Zone, b.Zone),
			cmp.Compare(a.Message, b.Message),
		)
	})
	return slices.CompactFunc(digest, func(a, b Refusal) bool { return a.Class == b.Class && a.Scope == b.Scope })
}

// Explanation is what can be said of an error from its text alone.
type Explanation struct {
	Class Class `json:"class"`
	// Scope is in words, such as "the machine type in this zone and market".
	Scope string `json:"scope"`
}
